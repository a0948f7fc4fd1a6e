package ingest

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
)

// FuzzScan checks that records do not depend on how a stream arrives, and that valid JSON is never called broken.
func FuzzScan(f *testing.F) {
	for _, text := range []string{
		`{"a":[{"b":"\"}"}]}`, "{\"a\":\n{\"b\":1}\n{}", `{"id":"1","payload":{"events":[{},1],"nextCursor":"2"}}`, "[\n {\n  \"a\n },\n {}\n]", "\uFEFF{}",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		pieces := func(in io.Reader) (all []piece) {
			d := newDecoder(true)
			require.NoError(t, scan(in, func(p piece) bool {
				d.decode(p.text) // it must not panic
				all = append(all, piece{bytes.Clone(p.text), p.problem, p.line})
				return true
			}))
			return all
		}
		whole := pieces(bytes.NewReader(text))
		require.Equal(t, whole, pieces(iotest.OneByteReader(bytes.NewReader(text))))
		if jsontext.Value(text).IsValid() && bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) < maxDepth {
			for _, p := range whole {
				require.NotEqual(t, cutShort, p.problem)
			}
		}
	})
}
