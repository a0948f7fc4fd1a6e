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
	if stated == nil || string(stated) != hex.EncodeToString(sum[:]) {
		return sum, errChecksum
	}
	return sum, nil
}

// measure hashes the bytes around the checksum, and returns the checksum's place.
func measure(file []byte) (sum [sha256.Size]byte, place []byte) {
	mark := bytes.LastIndex(file, []byte(checksumMark))
	start, end := mark+len(checksumMark), mark+len(blankChecksum)
	if mark < 0 || end > len(file) {
		return sum, nil
	}
	hash := sha256.New()
	hash.Write(file[:start])
	hash.Write(file[end:])
	hash.Sum(sum[:0])
	return sum, file[start:end]
}
