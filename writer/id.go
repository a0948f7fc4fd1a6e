package writer

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"

	"github.com/google/uuid"

	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/schema"
)

// Derived ids are part of the stored format: were one to change, a replay would be stored twice.

// sourceID derives an id from the one that the record has at its source. A key keeps a guessable source id secret.
func sourceID(r *schema.Record, source string, key *pseudonym.Key) string {
	return deriveID(key, r.Origin, string(r.Family), source)
}

// naturalID derives an id from the record's own fields, or returns "" if they do not tell it from all others.
func naturalID(r *schema.Record) string {
	switch {
	case r.Family == schema.Executions:
		return r.ExecutionID
	case r.Kind.IsLifecycle():
		return deriveID(nil, r.Origin, string(r.Kind), r.DecisionID, string(r.Status), strconv.FormatInt(int64(r.OccurredAt), 10))
	case r.Family == schema.Decisions:
		return deriveID(nil, r.Origin, string(r.Kind), r.DecisionID)
	case r.Kind == schema.KindMessage || r.SourceSequence == 0:
		return ""
	}
	source := append(append(make([]byte, 0, 128), r.RunID...), ':')
	source = append(strconv.AppendInt(source, r.SourceSequence, 10), ':')
	source = append(strconv.AppendInt(source, int64(r.OccurredAt), 10), ':')
	return sourceID(r, string(append(source, r.Action...)), nil)
}

func deriveID(key *pseudonym.Key, parts ...string) string {
	data := append(make([]byte, 0, 256), 1) // the version of this construction
	for _, part := range parts {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	var sum [sha256.Size]byte
	if key == nil {
		sum = sha256.Sum256(data)
	} else {
		sum = key.Digest(data)
	}
	sum[6], sum[8] = sum[6]&0x0f|0x80, sum[8]&0x3f|0x80 // version 8, whose bits are the maker's to choose
	return uuid.UUID(sum[:16]).String()
}
