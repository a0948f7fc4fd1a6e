package rpc

import "context"

// PieceBytes is the length from which an answer is sent in pieces. A full page of ordinary events is shorter.
const PieceBytes = 512 << 10

// Stream sends the next piece of an answer, and keeps none of it. Its error fails the call.
type Stream func(piece []byte) error

type streamKey struct{}

// WithStream returns the context for a call whose answer may be sent before it is complete.
// What [Handler.Handle] then returns is the rest of that answer.
func WithStream(ctx context.Context, send Stream) context.Context {
	return context.WithValue(ctx, streamKey{}, send)
}

// Flush lets a method send a long answer while it appends it, so that a slow reader holds little memory.
// It returns the buffer to go on with. Once a piece is out, a failure can only end the connection.
func Flush(ctx context.Context, dst []byte) ([]byte, error) {
	if len(dst) < PieceBytes {
		return dst, nil
	}
	send, streams := ctx.Value(streamKey{}).(Stream)
	if !streams {
		return dst, nil
	}
	return dst[:0], send(dst)
}

// answerWriter appends to an answer, and flushes it.
type answerWriter struct {
	ctx context.Context
	dst []byte
}

func (w *answerWriter) Write(p []byte) (n int, err error) {
	w.dst, err = Flush(w.ctx, append(w.dst, p...))
	return len(p), err
}
