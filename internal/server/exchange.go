package server

import (
	"bufio"
	"net"
	"net/http"
)

// hijacker hands a connection to the WebSocket library with a [frameWriter] under it, and keeps it for its deadlines.
type hijacker struct {
	http.ResponseWriter
	conn net.Conn
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.conn = conn
	return conn, bufio.NewReadWriter(buffers.Reader, bufio.NewWriterSize(&frameWriter{conn: conn}, headBytes)), nil
}

// No server frame is headBytes long: a payload of 125 bytes makes 127, and one of 126 makes 130 (RFC 6455, 5.2).
const headBytes = 128

// frameWriter sends each frame with one system call and without copying its payload. The bufio.Writer
// above it passes on a long frame in two parts: its full buffer, which is held back here, and the rest.
type frameWriter struct {
	conn    net.Conn
	head    [headBytes]byte
	holding bool
}

func (w *frameWriter) Write(part []byte) (int, error) {
	switch {
	case w.holding:
		w.holding = false
		n, err := (&net.Buffers{w.head[:], part}).WriteTo(w.conn)
		return max(0, int(n)-headBytes), err
	case len(part) == headBytes:
		w.holding = true
		return copy(w.head[:], part), nil
	default:
		return w.conn.Write(part)
	}
}
