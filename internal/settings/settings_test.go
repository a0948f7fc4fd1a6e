package settings

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	assert.Equal(t, []string{"new", "old"}, s.ReadTokens())
	assert.Empty(t, s.WriteTokens())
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
