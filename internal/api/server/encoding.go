package server

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/auditlake/auditlake/internal/api/wire"
)

var (
	errEncoding = errors.New("the request's Content-Encoding is not supported: send gzip, or none")
	errNotGzip  = errors.New("the request's Content-Encoding is gzip, but its body is not valid gzip")
)

// readBody takes in a request's frame. The size limit holds both before and after decompression.
func (e *exchange) readBody(r *http.Request) error {
	if r.ContentLength > wire.MaxFrameBytes {
		return errTooLarge
	}
	switch strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		return e.read(r.Body)
	case "gzip", "x-gzip":
		return e.readGzip(&sentBody{body: r.Body})
	default:
		return errEncoding
	}
}

func (e *exchange) readGzip(sent *sentBody) error {
	frame, err := gzip.NewReader(sent)
	if err == nil {
		err = e.read(frame)
	}
	switch {
	case sent.failure != nil:
		return sent.failure
	case err == nil, errors.Is(err, errTooLarge), errors.Is(err, errBusy):
		return err
	default:
		return errNotGzip
	}
}

// sentBody tells a body that did not arrive, which is worth sending again, from one that is not gzip.
type sentBody struct {
	body    io.Reader
	size    int
	failure error
}

func (b *sentBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if b.size += n; b.size > wire.MaxFrameBytes {
		err = errTooLarge
	}
	if err != nil && !errors.Is(err, io.EOF) {
		b.failure = err
	}
	return n, err
}
