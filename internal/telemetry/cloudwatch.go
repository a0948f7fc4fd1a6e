package telemetry

import (
	"io"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/objstore"
)

const namespace = "auditlake"

// CloudWatch writes metrics as log lines in the embedded metric format. Each flush covers the time since the last.
type CloudWatch struct {
	out      io.Writer
	function string
	now      func() time.Time

	mu            sync.Mutex
	lines         []metricLine
	storeRequests map[storeLabels]int
	writer        func() WriterStats
	reported      WriterStats
}

type storeLabels struct {
	op      objstore.Op
	outcome string
}

// NewCloudWatch returns metrics that carry the name of a Lambda function as a dimension.
func NewCloudWatch(out io.Writer, function string, now func() time.Time) *CloudWatch {
	return &CloudWatch{out: out, function: function, now: now, storeRequests: map[storeLabels]int{}}
}

// metricLine is one document. Its dimensions and values are members of the root, which its directive names.
type metricLine struct {
	AWS struct {
		Timestamp         int64
		CloudWatchMetrics [1]directive
	} `json:"_aws"`
	Function string             `json:"function"`
	Method   string             `json:"method,omitzero"`
	Op       objstore.Op        `json:"op,omitzero"`
	Outcome  string             `json:"outcome,omitzero"`
	Cause    Cause              `json:"cause,omitzero"`
	Values   map[string]float64 `json:",embed"` //nolint:staticcheck // an option of this JSON library
}

type directive struct {
	Namespace  string
	Dimensions [1][]string
	Metrics    []measure
}

type measure struct {
	Name, Unit string
	value      float64
}

func count(name string, n int64) measure           { return measure{name, "Count", float64(n)} }
func seconds(name string, d time.Duration) measure { return measure{name, "Seconds", d.Seconds()} }

// add completes a line whose labels are set, and holds it for the next flush.
func (c *CloudWatch) add(line metricLine, labels []string, measures ...measure) {
	line.Function, line.Values = c.function, map[string]float64{}
	line.AWS.Timestamp = c.now().UnixMilli()
	line.AWS.CloudWatchMetrics[0] = directive{namespace, [1][]string{slices.Concat([]string{"function"}, labels)}, measures}
	for _, measure := range measures {
		line.Values[measure.Name] = measure.value
	}
	c.lines = append(c.lines, line)
}

func (c *CloudWatch) countCall(method string, outcome Outcome, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(metricLine{Method: method, Outcome: string(outcome)}, []string{"method", "outcome"}, count(metricCalls, 1), seconds(metricDuration, took))
}

func (c *CloudWatch) countStoreRequest(op objstore.Op, outcome string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.storeRequests[storeLabels{op, outcome}]++
}

func (c *CloudWatch) countRejected(cause Cause, records int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(metricLine{Cause: cause}, []string{"cause"}, count(metricRejected, int64(records)))
}

func (c *CloudWatch) watchWriter(stats func() WriterStats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writer = stats
}

// addWriter leaves out a writer that has done nothing, since every line is paid for.
func (c *CloudWatch) addWriter(now WriterStats) {
	if last := c.reported; now != last {
		c.add(metricLine{}, nil, count(metricQueued, now.Pending), seconds(metricLag, now.OldestPending), count(metricStored, now.Stored-last.Stored),
			count(metricDuplicates, now.Duplicate-last.Duplicate), count(metricDropped, now.Dropped-last.Dropped))
	}
	c.reported = now
}

func (c *CloudWatch) flush() error {
	c.mu.Lock()
	watched := c.writer
	c.mu.Unlock()
	var stats WriterStats
	if watched != nil {
		stats = watched() // outside the lock, which a writer's store requests take
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for labels, n := range c.storeRequests {
		c.add(metricLine{Op: labels.op, Outcome: labels.outcome}, []string{"op", "outcome"}, count(metricStoreRequests, int64(n)))
	}
	clear(c.storeRequests)
	c.addWriter(stats)
	lines := c.lines
	c.lines = nil
	for _, line := range lines {
		encoded, err := json.Marshal(line, json.Deterministic(true))
		if err != nil {
			return err
		}
		if _, err := c.out.Write(append(encoded, '\n')); err != nil {
			return err
		}
	}
	return nil
}
