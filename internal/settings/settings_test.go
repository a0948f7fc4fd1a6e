package settings

import (
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/rpc"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

func TestVariablesAreReadAsPeopleTypeThem(t *testing.T) {
	for name, value := range map[string]string{
		"RETENTION": "90 days", "MESSAGES": "All", "ENABLED": "off", "EXECUTION_IDENTITY": "yes",
		"ACTIVITY_CAP": "1,000,000", "MEMORY": "1GB", "READ_TOKEN": "new, old\n",
	} {
		t.Setenv("AUDITLAKE_"+name, value)
	}
	s, err := FromEnvironment()
	require.NoError(t, err)
	want := New()
	want.Retention, want.Messages, want.Enabled, want.ExecutionIdentity = 90*day, writer.MessagesAll, false, true
	want.Caps.Activity, want.Memory, want.ReadToken = 1e6, 1e9, "new, old"
	assert.Equal(t, want, s)
	assert.Equal(t, rpc.Tokens{Read: []string{"new", "old"}, Write: []string{}}, s.Tokens())
}

func TestABadVariableIsNamed(t *testing.T) {
	t.Setenv("AUDITLAKE_RETENTION", "30")
	_, err := FromEnvironment()
	require.ErrorContains(t, err, "AUDITLAKE_RETENTION: must be a length of time with its unit")
}

func TestAFlagWinsAndOnlySettingsHaveVariables(t *testing.T) {
	t.Setenv("AUDITLAKE_STORE", "from the variable")
	t.Setenv("AUDITLAKE_ORIGIN", "a writer's name")
	s, flags := New(), pflag.NewFlagSet("", pflag.ContinueOnError)
	filter := flags.String("origin", "", "")
	Declare(flags, s.StoreFlags)
	require.NoError(t, flags.Parse([]string{"--store", "from the flag"}))
	require.NoError(t, ApplyEnvironment(flags))
	assert.Equal(t, "from the flag", s.Store)
	assert.Empty(t, *filter)
}

func TestChoicesForgiveSpelling(t *testing.T) {
	status, err := Choose("Timed-Out", schema.Statuses...)
	require.NoError(t, err)
	assert.Equal(t, schema.TimedOut, status)
	_, err = Choose("late", schema.Statuses...)
	require.ErrorContains(t, err, "started, succeeded")
}

var now = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func TestTimes(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2027-01-01T00:00:00.000Z": {
			"2027-01-01", "2027-1-1", "2027/01/01", "20270101", "1 Jan 2027", "January 1, 2027", "01-jan-2027", "yesterday", "1798761600000", "1d12h",
		},
		"2027-01-01T12:00:00.000Z": {
			"24h", "1d", "-24H", "1 day ago", "2027-01-01T12:00:00Z", "2027-01-01t12:00z", "2027-01-01 12:00", "2027-01-01T13:00:00+01:00",
			"2027-01-01 07:00:00 -0500", "2027-01-01 12:00:00 UTC",
		},
		"2027-01-01T12:00:00.250Z": {"2027-01-01T12:00:00.250Z"},
	} {
		for _, text := range spellings {
			got, err := ParseTime(text, now)
			require.NoError(t, err, text)
			assert.Equal(t, want, schema.MillisOf(got).String(), text)
		}
	}
	for text, cause := range map[string]string{"1798761600": "seconds", "01/02/2027": "day or the month first", "2027-02-30": "must be a date", "": "must be a date"} {
		_, err := ParseTime(text, now)
		require.ErrorContains(t, err, cause, text)
	}
}

func FuzzParseTime(f *testing.F) {
	for _, seed := range []string{"2027-01-01T12:00:00Z", "1 day ago", "1798761600000"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := ParseTime(text, now); err == nil {
			require.GreaterOrEqual(t, got.UnixMilli(), int64(0))
		}
	})
}
