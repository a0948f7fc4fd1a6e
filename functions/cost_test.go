//go:build integration

// Package functions holds the three Lambda functions, and counts the S3 requests that they cost.
package functions

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

const (
	monthDays = 30
	// The log is first swept after a day and a half, so the third day is the first usual one.
	warmUpDays     = 2
	queriesPerHour = 4
)

// BenchmarkMonthlyRequests gives the counts behind the cost table of docs/deploy.md: those of a
// usual day, times 30. Every query is cold, and the ingest function starts anew each hour.
func BenchmarkMonthlyRequests(b *testing.B) {
	for _, load := range []struct{ events, perCall int }{{0, 1}, {100_000, 1}, {10_000_000, 40}} {
		b.Run(fmt.Sprint(load.events, "-events"), func(b *testing.B) {
			for b.Loop() {
				d := newDeployment(b)
				callsPerHour := (load.events/load.perCall + monthDays*24 - 1) / (monthDays * 24)
				for hour := range (warmUpDays + 1) * 24 {
					if hour == warmUpDays*24 {
						d.gets.Store(0)
						d.putsAndLists.Store(0)
					}
					d.hour(callsPerHour, load.perCall)
				}
				b.ReportMetric(float64(callsPerHour*24*monthDays), "ingest-calls")
				b.ReportMetric(float64(d.gets.Load()*monthDays), "GET")
				b.ReportMetric(float64(d.putsAndLists.Load()*monthDays), "PUT+LIST")
				b.ReportMetric(d.megabytes("activity/dt="+d.clock.Now().AddDate(0, 0, -1).Format(time.DateOnly)+"/")*monthDays, "published-MB")
				b.ReportMetric(d.megabytes("log/")+d.megabytes("open/"), "working-MB")
			}
		})
	}
}

type deployment struct {
	*testing.B
	clock              *storetest.Clock
	store              objstore.Store
	gets, putsAndLists atomic.Int64
	events             int
	run                string
}

func newDeployment(b *testing.B) *deployment {
	d := &deployment{B: b, clock: storetest.NewClock()}
	d.store = objstore.Intercept(storetest.NewMemory(d.clock.Now), func(_ context.Context, op objstore.Op, _ string, send func() error) error {
		if op == objstore.OpGet {
			d.gets.Add(1)
		} else if op != objstore.OpDelete { // which is free
			d.putsAndLists.Add(1)
		}
		return send()
	})
	return d
}

func (d *deployment) hour(calls, perCall int) {
	end := d.clock.Now().Add(time.Hour)
	if calls > 0 {
		w, err := writer.Open(d.Context(), writer.Config{Backend: d.store, Now: d.clock.Now, Maintenance: writer.MaintenanceOff, Auxiliary: true})
		require.NoError(d, err)
		for call := range calls {
			result, err := w.Append(d.Context(), d.batch(perCall)...)
			require.NoError(d, err)
			require.EqualValues(d, perCall, result.Stored)
			require.NoError(d, w.Flush(d.Context()))
			if call*queriesPerHour/calls != (call+1)*queriesPerHour/calls {
				d.query()
			}
			d.clock.Advance(time.Hour / time.Duration(calls))
		}
		// Lambda ends an instance without notice, so there is no closing checkpoint.
		killed, kill := context.WithCancel(d.Context())
		kill()
		_ = w.Close(killed)
	}
	d.clock.Advance(end.Sub(d.clock.Now()))
	_, err := retention.New(d.ledger(), retention.Options{}).Maintain(d.Context())
	require.NoError(d, err)
}

func (d *deployment) ledger() *ledger.Ledger {
	return ledger.New(d.store, ledger.Options{Now: d.clock.Now})
}

// batch returns tool actions, twenty to a run, with ids that compress no better than real ones.
func (d *deployment) batch(size int) (inputs []writer.Input) {
	for range size {
		if d.events++; d.events%20 == 1 {
			d.run = uuid.NewString()
		}
		inputs = append(inputs, writer.Event{
			SourceID: uuid.NewString(), Action: schema.ToolFinished, Status: schema.Succeeded,
			AgentID: "main", RunID: d.run, SessionKey: "agent:main:" + d.run, ToolName: "exec", ToolCallID: uuid.NewString(),
		})
	}
	return inputs
}

func (d *deployment) query() {
	reader := service.NewReader(d.ledger(), settings.New())
	defer reader.Close()
	_, err := reader.Methods()[schema.MethodList](d.Context(), nil, nil)
	require.NoError(d, err)
}

func (d *deployment) megabytes(folder string) (total float64) {
	objects, err := d.store.List(d.Context(), folder, "", 0)
	require.NoError(d, err)
	for _, object := range objects {
		total += float64(object.Size) / 1e6
	}
	return total
}
