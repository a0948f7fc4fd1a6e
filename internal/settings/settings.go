// Package settings declares each setting once, as a flag. Its variable is the
// flag's name in capitals after AUDITLAKE_, and the Lambda functions read the same ones.
package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/internal/address"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/timetext"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// Settings are those of one process. A command declares the groups that it uses.
type Settings struct {
	Store     string
	Retention time.Duration

	// DeleteNow has no variable, so that it cannot be left set by mistake.
	DeleteNow bool
	// Log is where the ledger's own warnings go.
	Log *slog.Logger

	PublishAfter time.Duration
	Maintenance  writer.Maintenance

	Caps   schema.Caps
	Memory int64

	Origin            string
	Enabled           bool
	Messages          writer.Messages
	ExecutionIdentity bool
	KeyFile, Key      string

	// ReadToken and WriteToken may each list several tokens, separated by commas.
	ReadToken, WriteToken string
	URL                   string
}

// New returns the defaults.
func New() *Settings {
	return &Settings{
		Maintenance: writer.MaintenanceAll, Caps: schema.DefaultCaps, Memory: 256_000_000, Enabled: true, Messages: writer.MessagesOff,
	}
}

// FromEnvironment returns the settings of a process that has no command line.
func FromEnvironment() (*Settings, error) {
	s, flags := New(), pflag.NewFlagSet("", pflag.ContinueOnError)
	Declare(flags, s.StoreFlags, s.MaintenanceFlags, s.QueryFlags, s.OriginFlags, s.RecordingFlags, s.KeyFlags, s.ReadTokenFlags, s.WriteTokenFlags)
	return s, ApplyEnvironment(flags)
}

const variableAnnotation = "variable"

// Declare adds groups of flags that can also be set by their variables.
func Declare(flags *pflag.FlagSet, groups ...func(*pflag.FlagSet)) {
	declared := pflag.NewFlagSet("", pflag.ContinueOnError)
	declared.SortFlags = false
	for _, group := range groups {
		group(declared)
	}
	declared.VisitAll(func(flag *pflag.Flag) {
		flag.Annotations = map[string][]string{variableAnnotation: {"AUDITLAKE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))}}
		flags.AddFlag(flag)
	})
}

// ApplyEnvironment gives each declared flag that is not on the command line the value of its variable.
func ApplyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[variableAnnotation] {
			if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !flag.Changed {
				if cause := flag.Value.Set(value); cause != nil {
					err = errors.Join(err, fmt.Errorf("%s: %w", variable, cause))
				}
			}
		}
	})
	return err
}

// LocationFlags says where the ledger is.
func (s *Settings) LocationFlags(flags *pflag.FlagSet) {
	flags.Var(checked{&s.Store, address.CheckStore}, "store", "the ledger: a `folder` or s3://bucket/prefix")
}

// StoreFlags says where the ledger is, and for how long it should keep records.
func (s *Settings) StoreFlags(flags *pflag.FlagSet) {
	s.LocationFlags(flags)
	flags.Var(Retention(&s.Retention), "retention", "the retention of a ledger that this creates, or a longer one for any other (default "+
		timetext.FormatDuration(ledger.DefaultRetention)+"); auditlake policy shortens it")
}

// MaintenanceFlags says what a process that writes does for the ledger.
func (s *Settings) MaintenanceFlags(flags *pflag.FlagSet) {
	s.PublishFlags(flags)
	flags.Var(Choice(&s.Maintenance, writer.MaintenanceAll, writer.MaintenancePublish, writer.MaintenanceOff), "maintenance",
		"work at start and hourly: all, publish (never deletes) or off")
}

// PublishFlags says how soon rows reach their day's partition.
func (s *Settings) PublishFlags(flags *pflag.FlagSet) {
	flags.Var(Duration(&s.PublishAfter), "publish-after", "publish rows at this age, without waiting for their day to end")
}

// QueryFlags bounds what OpenClaw's methods show, and what a reader holds.
func (s *Settings) QueryFlags(flags *pflag.FlagSet) {
	flags.Var(count(&s.Caps.Activity), "activity-cap", "how many of each origin's newest events OpenClaw's methods show")
	flags.Var(count(&s.Caps.Executions), "executions-cap", "the same for identity contexts")
	flags.Var(count(&s.Caps.Progress), "progress-cap", "the same for outbound progress records")
	flags.Var(count(&s.Caps.Decisions), "decisions-cap", "the same for decisions")
	flags.Var(size(&s.Memory), "memory", "budget for rows kept in memory")
}

// OriginFlags names the gateway that records come from.
func (s *Settings) OriginFlags(flags *pflag.FlagSet) {
	flags.Var(checked{&s.Origin, address.CheckName}, "origin", "`name` of this gateway among those that share the ledger")
}

// RecordingFlags holds OpenClaw's audit settings, which apply to raw records.
func (s *Settings) RecordingFlags(flags *pflag.FlagSet) {
	switchVar(flags, &s.Enabled, "enabled", "record raw events; earlier ones are served either way")
	flags.Var(Choice(&s.Messages, writer.MessagesOff, writer.MessagesDirect, writer.MessagesAll), "messages",
		"which raw messages to record: off, direct or all")
	switchVar(flags, &s.ExecutionIdentity, "execution-identity", "record who each execution ran for, and its decisions")
}

// KeyFlags says where the pseudonym key is.
func (s *Settings) KeyFlags(flags *pflag.FlagSet) {
	flags.Var(Path(&s.KeyFile), "key-file", "`file` of the pseudonym key (default: <folder>.key, or in the user's config folder for S3)")
	flags.StringVar(&s.Key, "key", "", "text of a key file")
	flags.Lookup("key").Hidden = true // other users can read a command line, so only the variable is offered
}

// ReadTokenFlags holds the token for the read methods.
func (s *Settings) ReadTokenFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.ReadToken, "read-token", "", "`token` for reading; AUDITLAKE_READ_TOKEN keeps it off the command line")
}

// WriteTokenFlags holds the token for audit.record.
func (s *Settings) WriteTokenFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.WriteToken, "write-token", "", "`token` for audit.record; AUDITLAKE_WRITE_TOKEN keeps it off the command line")
}

// URLFlags names a deployed endpoint to use instead of a store.
func (s *Settings) URLFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.URL, "url", "", "`URL` of a running auditlake, to use instead of --store")
}

// ReadTokens returns the read tokens that a server accepts. A client sends the first.
func (s *Settings) ReadTokens() []string { return splitTokens(s.ReadToken) }

// WriteTokens is ReadTokens for audit.record.
func (s *Settings) WriteTokens() []string { return splitTokens(s.WriteToken) }

func splitTokens(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) })
}

// NoLedger is the error for a store that should hold a ledger and does not.
func (s *Settings) NoLedger() error {
	return fmt.Errorf("there is no ledger at %s: check --store, or start one with auditlake ingest or auditlake follow", s.Store)
}

// Ledger returns a handle on the ledger in a store.
func (s *Settings) Ledger(store objstore.Store) *ledger.Ledger {
	return ledger.New(store, ledger.Options{PublishAfter: s.PublishAfter, Log: s.Log})
}

// Keeper returns that ledger with its policy and maintenance.
func (s *Settings) Keeper(store objstore.Store) *retention.Keeper {
	return retention.New(s.Ledger(store), retention.Options{Retention: s.Retention, DeleteNow: s.DeleteNow})
}

// Writer returns the configuration of the writer of a command or a server. A nil store lets the writer open its own.
func (s *Settings) Writer(store objstore.Store, log *slog.Logger) writer.Config {
	return writer.Config{
		Store: s.Store, Backend: store, Origin: s.Origin, Disabled: !s.Enabled, Messages: s.Messages, ExecutionIdentity: s.ExecutionIdentity,
		KeyFile: s.KeyFile, Key: s.Key, Retention: s.Retention, PublishAfter: s.PublishAfter, Maintenance: s.Maintenance, Logger: log, Auxiliary: true,
	}
}
