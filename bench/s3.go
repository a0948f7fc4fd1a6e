package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/auditlake/auditlake/internal/objstore"
)

// slowS3 is an S3 server in memory that delays and counts requests.
type slowS3 struct {
	*httptest.Server
	objects *s3mem.Backend
	mu      sync.Mutex
	traffic traffic
}

// traffic is what a store was asked to do.
type traffic struct {
	requests, gets, puts int
	uploaded, downloaded int64
	// trips is the longest chain of requests, each of which began after the one before had ended.
	trips int
}

// onS3 serves a copy of a folder.
func (b *bench) onS3(folder string, delay time.Duration) place {
	s, store := &slowS3{objects: s3mem.New()}, objstore.Folder(folder)
	check(s.objects.CreateBucket("bench"))
	for _, object := range must(store.List(b.ctx, "", "", 0)) {
		data := must(store.Get(b.ctx, object.Key))
		must(s.objects.PutObject("bench", object.Key, map[string]string{}, bytes.NewReader(data), int64(len(data)), nil))
	}
	handler := gofakes3.New(s.objects).Server()
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var trip int
		s.note(func(t *traffic) {
			trip, t.requests, t.uploaded = t.trips+1, t.requests+1, t.uploaded+max(r.ContentLength, 0)
			switch r.Method {
			case http.MethodGet:
				t.gets++
			case http.MethodPut:
				t.puts++
			}
		})
		time.Sleep(delay)
		s.note(func(t *traffic) { t.trips = max(t.trips, trip) })
		handler.ServeHTTP(countedAnswer{w, s}, r)
	}))
	return place{store: "s3://bench", s3: s}
}

func (s *slowS3) note(change func(*traffic)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.traffic)
}

// count returns the traffic that do causes.
func (s *slowS3) count(do func()) (caused traffic) {
	s.note(func(t *traffic) { *t = traffic{} })
	do()
	s.note(func(t *traffic) { caused = *t })
	return caused
}

// files counts the objects under a folder.
func (s *slowS3) files(folder string) int {
	return len(must(s.objects.ListBucket("bench", &gofakes3.Prefix{HasPrefix: true, Prefix: folder}, gofakes3.ListBucketPage{})).Contents)
}

type countedAnswer struct {
	http.ResponseWriter
	s3 *slowS3
}

func (a countedAnswer) Write(p []byte) (int, error) {
	a.s3.note(func(t *traffic) { t.downloaded += int64(len(p)) })
	return a.ResponseWriter.Write(p)
}
