package ingest

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
)

// inOrder reports whether the exported events of the sources need no sorting, as when an export has written them.
// It only looks for their sequences in the text, which takes a small part of the time that sorting them on disk does.
func inOrder(ctx context.Context, sources []Source) bool {
	var last int64
	for _, source := range sources {
		if !source.Rereadable || source.read(func(text io.Reader) error { return ascend(beforeRead{text, ctx.Err}, &last) }) != nil {
			return false
		}
	}
	return true
}

var (
	sequenceKey     = []byte(`quence"`) // the search is quickest from a rare letter
	errOutOfOrder   = errors.New("a sequence is out of order")
	beforeTheNumber = " \t\r\n:"
)

// ascend fails unless every member named sequence, at any depth, is a plain number and no less than the one before.
func ascend(text io.Reader, last *int64) error {
	const lookAhead = 64
	in := bufio.NewReaderSize(text, 1<<20)
	for {
		window, err := in.Peek(in.Size())
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		// A key that begins near the end is left for the next window, with the three bytes before it.
		end, at := len(window), 3
		if err == nil {
			end -= lookAhead
		}
		for at < end {
			found := bytes.Index(window[at:], sequenceKey)
			if at += found; found < 0 || at >= end {
				break
			}
			isKey := string(window[at-3:at]) == `"se`
			if at += len(sequenceKey); isKey {
				number, plain := leadingNumber(bytes.TrimLeft(window[at:], beforeTheNumber))
				if !plain || number < *last {
					return errOutOfOrder
				}
				*last = number
			}
		}
		if err != nil {
			return nil
		}
		_, _ = in.Discard(end - 3) // they have been peeked at
	}
}

func leadingNumber(text []byte) (number int64, plain bool) {
	const mostDigits = 18
	for i, c := range text[:min(len(text), mostDigits)] {
		if c < '0' || c > '9' {
			return number, i > 0 && c != '.' && c != 'e' && c != 'E'
		}
		number = 10*number + int64(c-'0')
	}
	return 0, false
}
