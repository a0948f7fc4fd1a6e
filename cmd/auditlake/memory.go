package main

import (
	"os"
	"runtime/debug"
)

// writingHeap is about twice what a writer holds during a bulk load.
const writingHeap = 280 << 20

// aimForHeap makes the garbage collector work harder near a size, instead of letting the heap double. It is no hard limit.
func aimForHeap(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}

// collectOften keeps a server close to the size of its cache, which holds few pointers and so is cheap to collect around.
func collectOften() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
}
