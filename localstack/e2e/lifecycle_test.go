//go:build integration

package e2e

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
)

const (
	day = 24 * time.Hour
	// retention is the module's default.
	retained = 30 * day
	// tick divides the day so that commits fall on both sides of midnight.
	tick = 8 * time.Hour
)

// expiry holds the days of each lifecycle rule, by its folder under the ledger's root.
type expiry map[string]int

// expiryOf asks the bucket of a store for its rules.
func expiryOf(t *testing.T, store string) expiry {
	t.Helper()
	bucket, root := locate(store)
	configuration, err := s3Client().GetBucketLifecycleConfiguration(t.Context(), &s3.GetBucketLifecycleConfigurationInput{Bucket: &bucket})
	require.NoError(t, err)
	rules := expiry{}
	for _, rule := range configuration.Rules {
		require.EqualValues(t, "Enabled", rule.Status)
		folder, inLedger := strings.CutPrefix(*rule.Filter.Prefix, root)
		require.False(t, strings.HasPrefix(root, *rule.Filter.Prefix), "a rule covers the whole ledger")
		if inLedger {
			rules[folder] = int(*rule.Expiration.Days)
		}
	}
	return rules
}

// deployedPolicy returns the policy.json that the module wrote.
func deployedPolicy(t *testing.T) []byte {
	t.Helper()
	bucket, root := locate(deployed.Module().Store)
	object, err := s3Client().GetObject(t.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: new(root + "policy.json")})
	require.NoError(t, err)
	defer object.Body.Close()
	content, err := io.ReadAll(object.Body)
	require.NoError(t, err)
	return content
}

// due is when S3 may delete an object: its days after its creation, rounded up to midnight UTC.
func (e expiry) due(object objstore.Object) (at time.Time, expires bool) {
	for folder, days := range e {
		if strings.HasPrefix(object.Key, folder) {
			return object.Modified.Truncate(day).AddDate(0, 0, days+1), true
		}
	}
	return at, false
}

type scenario struct {
	// writingDays is how long the gateway runs. It then stops cleanly, unless it crashes.
	writingDays int
	crashes     bool
	// neverCompacts is a gateway that is killed after every commit.
	neverCompacts bool
	maintained    bool
	// slowS3 deletes each object up to two days late, and so out of order.
	slowS3 bool
}

func TestEveryExpiringFamilyHasTheSameRule(t *testing.T) {
	rules := expiryOf(t, deployed.Module().Store)
	for _, family := range schema.Families {
		days, expires := rules[string(family)+"/"]
		require.Equal(t, family.Expires(), expires, family)
		if expires {
			require.Equal(t, retained, time.Duration(days)*day, family)
		}
	}
}

func TestLifecycleRulesOverNinetyDays(t *testing.T) {
	t.Parallel()
	rules := expiryOf(t, deployed.Module().Store)
	policies := map[string]policy{"gateway": managedPolicy(t, "gateway"), "maintenance": managedPolicy(t, "maintenance")}
	retentionPolicy := deployedPolicy(t)
	for name, s := range map[string]scenario{
		"maintained":                      {writingDays: 90, maintained: true},
		"never maintained":                {writingDays: 90},
		"never maintained, slow S3":       {writingDays: 90, slowS3: true},
		"never compacted":                 {writingDays: 35, neverCompacts: true, crashes: true},
		"crashed, maintained":             {writingDays: 10, crashes: true, maintained: true},
		"crashed with a tail":             {writingDays: 10, crashes: true},
		"crashed with a tail, slow S3":    {writingDays: 10, crashes: true, slowS3: true},
		"crashed before any checkpoint":   {writingDays: 0, crashes: true},
		"closed and idle":                 {writingDays: 0},
		"closed and idle, but maintained": {writingDays: 0, maintained: true, slowS3: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clock := storetest.NewClock()
			clock.Advance(3*time.Hour + 59*time.Minute)
			store := storetest.NewMemory(clock.Now)
			require.NoError(t, store.Create(t.Context(), "policy.json", retentionPolicy))
			(&simulation{T: t, scenario: s, rules: rules, policies: policies, clock: clock, store: store}).run()
		})
	}
}

type simulation struct {
	*testing.T
	scenario
	rules    expiry
	policies map[string]policy
	clock    *storetest.Clock
	store    *storetest.Memory
	// stop is when the gateway stops.
	stop time.Time
	// written holds the time of each record, in order; its id is its place from 1.
	written []schema.Millis
}

// open returns a handle with nothing cached, like a cold function's, whose every write must be allowed by a policy.
func (s *simulation) open(role string) *retention.Keeper {
	return retention.New(ledger.New(objstore.Intercept(s.store, func(_ context.Context, op objstore.Op, key string, send func() error) error {
		if a, writes := writeOf(op, key); writes && !s.policies[role].allows(a) {
			return fmt.Errorf("%s: %s %s: %w", role, op, key, objstore.ErrDenied)
		}
		return send()
	}), ledger.Options{Now: s.clock.Now}), retention.Options{})
}

func (s *simulation) run() {
	gateway, start := s.open("gateway"), s.clock.Now()
	require.NoError(s, gateway.Prepare(s.Context()))
	// The gateway stops just after a midnight, so its last commits expire on different days.
	s.stop = start.Add(time.Duration(s.writingDays)*day + 2*tick)
	for s.clock.Now().Sub(start) < 91*day {
		switch now := s.clock.Now(); {
		case now.Before(s.stop) && s.neverCompacts:
			s.write(s.open("gateway"))
		case now.Before(s.stop):
			s.write(gateway)
			require.NoError(s, gateway.CompactIfDue(s.Context()))
		case now.Equal(s.stop) && !s.crashes:
			require.NoError(s, gateway.Publish(s.Context()))
		}
		if s.maintained {
			s.maintain()
		}
		// Each tick falls a minute before the hour, and at the hour S3 may delete more.
		s.clock.Advance(time.Minute)
		s.applyRules()
		s.checkRetained()
		if s.clock.Now().Hour() == 0 && s.clock.Now().Add(-tick).Before(s.stop) {
			s.write(gateway)
		}
		s.clock.Advance(tick - time.Minute)
	}
	s.applyRules()
	s.checkRemoved()

	// The ledger still takes writes, and maintenance can start late.
	late := s.open("gateway")
	s.write(late)
	require.GreaterOrEqual(s, late.Latest().Heads[schema.Activity], int64(len(s.written)), "a sequence was reused")
	s.checkRetained()
	s.maintain()
	s.checkRetained()
}

// write commits records of now, of the last retained minute and of the furthest future.
func (s *simulation) write(l *retention.Keeper) {
	var batch ledger.Batch
	for _, offset := range []time.Duration{0, -retained + time.Minute, ledger.MaxFuture} {
		at := schema.MillisOf(s.clock.Now().Add(offset))
		s.written = append(s.written, at)
		batch.Records = append(batch.Records, schema.Record{Family: schema.Activity, Event: schema.Event{
			EventID: strconv.Itoa(len(s.written)), OccurredAt: at, RunID: "run", AgentID: "main",
		}})
	}
	outcomes, err := l.Append(s.Context(), batch)
	require.NoError(s, err, "at %s", s.clock.Now())
	require.Equal(s, make([]ledger.Outcome, len(outcomes)), outcomes)
}

func (s *simulation) maintain() {
	_, err := s.open("maintenance").Maintain(s.Context())
	require.NoError(s, err, "at %s", s.clock.Now())
}

func (s *simulation) objects() []objstore.Object {
	objects, err := s.store.List(s.Context(), "", "", 0)
	require.NoError(s, err)
	return objects
}

func (s *simulation) applyRules() {
	for _, object := range s.objects() {
		due, expires := s.rules.due(object)
		if s.slowS3 {
			due = due.Add(time.Duration(crc32.ChecksumIEEE([]byte(object.Key))%48) * time.Hour)
		}
		if expires && !s.clock.Now().Before(due) {
			require.NoError(s, s.store.Delete(s.Context(), object.Key))
		}
	}
}

// checkRetained shows that a cold reader finds every record that a query may return.
func (s *simulation) checkRetained() {
	reader, cutoff := s.open("query"), schema.MillisOf(s.clock.Now().Add(-retained))
	view, err := reader.View(s.Context())
	require.NoError(s, err, "at %s", s.clock.Now())
	want, got := map[string]schema.Millis{}, map[string]schema.Millis{}
	for i, at := range s.written {
		if at >= cutoff {
			want[strconv.Itoa(i+1)] = at
		}
	}
	parts, err := view.Parts(s.Context(), schema.Activity, view.Retained(schema.Activity))
	require.NoError(s, err)
	require.NoError(s, reader.Scan(s.Context(), parts, func(_ *ledger.Part, r *schema.Record) {
		if r.OccurredAt >= cutoff {
			require.NotContains(s, got, r.EventID)
			got[r.EventID] = r.OccurredAt
		}
	}), "at %s", s.clock.Now())
	require.Equal(s, want, got, "at %s", s.clock.Now())
	if !s.crashes || s.maintained || s.clock.Now().Sub(s.stop) < retained {
		require.EqualValues(s, len(s.written), view.Heads[schema.Activity], "sequences are dense")
	}
}

// checkRemoved shows that no object holds a row that expired long ago, and that the counts are kept.
func (s *simulation) checkRemoved() {
	// Rules count from creation, and a row may be 30 days old when its last object is made.
	overdue := retained + 7*day
	if s.maintained {
		overdue = 3 * day // the rest of the row's day, and the log's day of grace
	}
	oldest := s.clock.Now().Add(-retained - overdue)
	if s.clock.Now().Sub(s.stop) > retained+7*day {
		oldest = s.clock.Now()
	}
	var counted int64
	for _, object := range s.objects() {
		if !strings.HasSuffix(object.Key, ".parquet") || strings.HasPrefix(object.Key, "summaries/") {
			continue
		}
		family, _, _ := strings.Cut(strings.TrimPrefix(object.Key, "open/"), "/")
		data, err := s.store.Get(s.Context(), object.Key)
		require.NoError(s, err)
		rows, _, err := parquet.Decode(data, schema.Family(family))
		require.NoError(s, err)
		for _, r := range rows.Records() {
			if r.Family.Expires() {
				require.GreaterOrEqual(s, r.OccurredAt, schema.MillisOf(oldest), object.Key)
			} else if strings.HasPrefix(object.Key, "rollups/") {
				counted += *r.Count
			}
		}
	}
	if s.maintained && s.stop.Before(s.clock.Now().Add(-retained)) {
		require.EqualValues(s, len(s.written), counted, "rollups outlive their rows")
	}
}
