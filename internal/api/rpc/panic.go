package rpc

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// describePanic leaves out a value that the program chose, which may be content.
func describePanic(value any) string {
	if fault, ok := value.(runtime.Error); ok {
		return fault.Error()
	}
	return fmt.Sprintf("a value of type %T", value)
}

// callers lists the stack without the file paths and arguments that [runtime.Stack] prints.
func callers() string {
	counters := make([]uintptr, 16)
	frames := runtime.CallersFrames(counters[:runtime.Callers(3, counters)])
	var names []string
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		names = append(names, fmt.Sprintf("%s:%d", filepath.Base(frame.Function), frame.Line))
	}
	return strings.Join(names, " < ")
}
