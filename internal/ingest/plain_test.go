package ingest

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
)

func FuzzPlain(f *testing.F) {
	for _, text := range []string{
		`{"a":"b","c":{"d":null,"e":10},"f":true}`, `{"a": "é and a longer text", "b": 0} {}`, `{"a":"}"}`, `{"a":"\"}","b":01}`,
		`{"a":1,}`, "{\"a\":\"a tab\tin a longer text\"}", `{"a":{"b":1}{"c":2}}`, `{"a":nullx}`, `{"a":1.5}`, `{}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if !bytes.HasPrefix(text, []byte("{")) {
			return
		}
		if length := plainObject(text); length > 0 {
			general := scanner{in: bytes.NewReader(text)}
			require.Equal(t, piece{text: text[:length]}, general.object(0))
		}
		if members, rest := appendPlainMembers(nil, text, 0); rest != nil {
			require.True(t, jsontext.Value(text[:len(text)-len(rest)]).IsValid(schema.Lenient))
			general, err := newDecoder(false).splitAny(text)
			require.NoError(t, err)
			require.Equal(t, general, object(members))
		}
	})
}
