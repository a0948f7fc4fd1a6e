package ingest

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"regexp"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

// Source is a stream of records: JSON Lines, arrays or pages, plain or compressed with gzip or zstd, in UTF-8 or UTF-16.
type Source struct {
	Name string
	Open func() (io.ReadCloser, error)
	// Rereadable says that it can be opened twice, as a file can and a pipe cannot.
	Rereadable bool
}

// read hands the source's text to use, in UTF-8.
func (s Source) read(use func(io.Reader) error) error {
	file, err := s.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	in, err := decompress(bufio.NewReader(file))
	if err != nil {
		return err
	}
	defer in.Close()
	text := bufio.NewReader(in)
	if mark, _ := text.Peek(2); string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff" {
		text = bufio.NewReader(unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(text))
	}
	if _, err := text.Peek(1); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if head, _ := text.Peek(min(text.Buffered(), 16)); binaryHead.Match(head) {
		return errors.New("it is not JSON text: give UTF-8, or UTF-16 with a byte-order mark, plain or in gzip or zstd; for OpenClaw's database, use follow --sqlite")
	}
	return use(text)
}

// binaryHead matches the start of a file whose every line would be a fault. It allows
// leading NULs, which a log has if it was truncated while its writer kept it open.
var binaryHead = regexp.MustCompile(`^PAR1|^BZh\d|[^\x00]\x00`)

// maxWindow bounds what a zstd stream can make its decoder hold. It is the limit of the zstd command too.
const maxWindow = 128 << 20

// zstdHead matches a frame, or the skippable frame that pzstd starts with.
var zstdHead = regexp.MustCompile(`^(28b52ffd|5.2a4d18)`)

// decompress goes by a stream's first bytes, since a pipe has no name.
func decompress(in *bufio.Reader) (io.ReadCloser, error) {
	switch magic, _ := in.Peek(4); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(in)
	case zstdHead.MatchString(hex.EncodeToString(magic)):
		decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(in), nil
}
