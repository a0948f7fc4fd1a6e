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
	mu       sync.Mutex
	requests map[string]int
	// depth is the longest chain of requests, each of which began after the one before had ended.
	depth int
}

// onS3 serves a copy of a folder.
func (b *bench) onS3(folder string) place {
	backend, store := s3mem.New(), objstore.Folder(folder)
	check(backend.CreateBucket("bench"))
	for _, object := range must(store.List(b.ctx, "", "", 0)) {
		data := must(store.Get(b.ctx, object.Key))
		must(backend.PutObject("bench", object.Key, map[string]string{}, bytes.NewReader(data), int64(len(data)), nil))
	}
	s, handler := &slowS3{requests: map[string]int{}}, gofakes3.New(backend).Server()
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests[r.Method]++
		depth := s.depth + 1
		s.mu.Unlock()
		time.Sleep(b.delay)
		s.mu.Lock()
		s.depth = max(s.depth, depth)
		s.mu.Unlock()
		handler.ServeHTTP(w, r)
	}))
	return place{store: "s3://bench", s3: s}
}

// count returns the requests by method that do makes, and how many of them were in sequence.
func (s *slowS3) count(do func()) (requests map[string]int, depth int) {
	s.mu.Lock()
	s.requests, s.depth = map[string]int{}, 0
	s.mu.Unlock()
	do()
	s.mu.Lock()
	defer s.mu.Unlock()
	requests, s.requests = s.requests, map[string]int{}
	return requests, s.depth
}
