package ledger

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

// Hash is a SHA-256 sum.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText writes hex digits.
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads hex digits.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return errors.New("a hash has 64 hex digits")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// Marshal returns the JSON of one of the ledger's own structs. Stored JSON within it stays byte for byte.
func Marshal[T any](value T) []byte {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		panic(err) // these types hold nothing that JSON cannot
	}
	return data
}

// Unmarshal reads an object that [Marshal] wrote, which is too small to have a hash. Format points into the value.
func Unmarshal[T any](data []byte, value *T, format *int) error {
	err := json.Unmarshal(data, value)
	if err = cmp.Or(err, parquet.CheckFormat(*format)); err == nil && !bytes.Equal(data, Marshal(value)) {
		return errEdited
	}
	return err
}

var errEdited = errors.New("it has been edited")

// RowHash covers a record's family and the name and value of each column that its source stated.
func RowHash(r *schema.Record) Hash {
	if r.StartSequence != 0 || r.Inferred != 0 {
		stated := r.Stated()
		r = &stated
	}
	text := append(make([]byte, 0, 1024), r.Family...)
	for _, column := range r.Family.Columns() {
		if column.Type != schema.Text {
			if value := column.Int(r); value != nil {
				text = appendNumber(appendText(text, column.Name), *value)
			}
		} else if value := column.Text(r); value != "" {
			text = appendText(appendText(text, column.Name), value)
		}
	}
	return sha256.Sum256(text)
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// ChainOf hashes row hashes in order.
func ChainOf(hashes []Hash) (sum Hash) {
	hash := sha256.New()
	for i := range hashes {
		hash.Write(hashes[i][:])
	}
	hash.Sum(sum[:0])
	return sum
}

func appendNumber(dst []byte, n int64) []byte { return binary.AppendVarint(dst, n) }
