package telemetry

import (
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const logInterval = 10 * time.Second

// QuietLog writes one kind of warning, at most every ten seconds, so that callers cannot flood the log.
type QuietLog struct {
	log     *slog.Logger
	message string
	often   rate.Sometimes
	count   atomic.Int64
}

// NewQuietLog returns a log of the given message.
func NewQuietLog(log *slog.Logger, message string) *QuietLog {
	return &QuietLog{log: log, message: message, often: rate.Sometimes{Interval: logInterval}}
}

// Warn notes an occurrence. A line that is written says how many there were since the last one.
func (q *QuietLog) Warn(attributes ...any) {
	q.count.Add(1)
	q.often.Do(func() { q.log.Warn(q.message, append(attributes, "count", q.count.Swap(0))...) })
}

// Describe returns the text of an error, with a local file's path cut down to its name.
func Describe(err error) string {
	if file, ok := errors.AsType[*fs.PathError](err); ok && file.Path != "" {
		return strings.ReplaceAll(err.Error(), file.Path, filepath.Base(file.Path))
	}
	return err.Error()
}
