package parquet

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
)

// Each file holds the SHA-256 of its other bytes in its last metadata entry,
// so that it can be checked without knowing anything else, and before a
// decoder sees it.
const checksumMark = "auditlake-sha256:"

var blankChecksum = checksumMark + strings.Repeat("0", hex.EncodedLen(sha256.Size))

var errChecksum = errors.New("its bytes do not match their checksum")

// Checksum returns the checksum of an intact file.
func Checksum(file []byte) ([sha256.Size]byte, error) {
	sum, stated := measure(file)
	if string(stated) != hex.EncodeToString(sum[:]) {
		return sum, errChecksum
	}
	return sum, nil
}

// StatedChecksum returns the checksum that a file holds, for one that has just been written or checked.
func StatedChecksum(file []byte) (sum [sha256.Size]byte) {
	start, end := placeOfChecksum(file)
	_, _ = hex.Decode(sum[:], file[start:end])
	return sum
}

// placeOfChecksum is empty in a file that has none.
func placeOfChecksum(file []byte) (start, end int) {
	mark := bytes.LastIndex(file, []byte(checksumMark))
	if mark < 0 || mark+len(blankChecksum) > len(file) {
		return 0, 0
	}
	return mark + len(checksumMark), mark + len(blankChecksum)
}

// measure hashes the bytes around the checksum, and returns the checksum's place.
func measure(file []byte) (sum [sha256.Size]byte, place []byte) {
	start, end := placeOfChecksum(file)
	hash := sha256.New()
	hash.Write(file[:start])
	hash.Write(file[end:])
	hash.Sum(sum[:0])
	return sum, file[start:end]
}
