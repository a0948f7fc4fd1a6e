package objstore

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// transport sends a bucket's requests, and notes the date of their answers.
type transport struct {
	next aws.HTTPClient
	last atomic.Pointer[dated]
}

// dated is the Date header of an answer, and the local time at which it came.
type dated struct{ date, received time.Time }

func (t *transport) Do(request *http.Request) (*http.Response, error) {
	response, err := t.next.Do(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.last.Store(&dated{date, time.Now()})
	}
	return response, nil
}

// now counts on from the last answer by the monotonic clock, so setting the local clock does not move it.
func (t *transport) now() time.Time {
	if last := t.last.Load(); last != nil {
		return last.date.Add(time.Since(last.received))
	}
	return time.Time{}
}
