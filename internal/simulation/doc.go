// Package simulation holds the tests that try to make auditlake lose, repeat or
// leak a record: seeded schedules of faults on an in-memory store, real
// processes that are killed, a soak, and a search for planted markers.
//
//	go test ./internal/simulation                                          # a few schedules, and the markers
//	go test ./internal/simulation -run Schedules -schedules 2000 -timeout 1h
//	go test ./internal/simulation -run Schedules -seed 17 -schedules 1 -trace   # every request of one schedule
//	go test ./internal/simulation -run Kill -tags integration              # needs minio on PATH
//	go test ./internal/simulation -run Soak -soak 10m -timeout 1h -v
package simulation
