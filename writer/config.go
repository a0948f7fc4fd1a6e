package writer

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/address"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// DefaultQueueSize is how many records may wait for a commit before [Writer.Record] drops one.
const DefaultQueueSize = 65_536

// DefaultSignInterval is how long a writer may commit nothing before it leaves a sign of life.
const DefaultSignInterval = 5 * time.Minute

// Backend is the object store under a ledger.
type Backend = objstore.Store

// Messages says which messages are recorded.
type Messages string

// The choices of [Config.Messages].
const (
	MessagesOff    Messages = "off"
	MessagesDirect Messages = "direct"
	MessagesAll    Messages = "all"
)

// Maintenance says what a writer does for the ledger at its start and every hour.
type Maintenance string

// The choices of [Config.Maintenance].
const (
	// MaintenanceAll publishes closed days and deletes what has expired. It
	// becomes MaintenancePublish if the credentials may not delete.
	MaintenanceAll Maintenance = "all"
	// MaintenancePublish never deletes.
	MaintenancePublish Maintenance = "publish"
	// MaintenanceOff leaves that work to another process.
	MaintenanceOff Maintenance = "off"
)

// Config holds the settings of a [Writer]. It needs URL and Token, or else Store or Backend.
type Config struct {
	// URL is that of auditlake serve or of the ingest function, which commits for the writer, and Token
	// one that may record there. Records are redacted before they are sent. Retention and maintenance are the endpoint's.
	URL, Token string
	// Store is a folder, or s3://bucket/prefix with the standard AWS settings.
	Store string
	// Backend, if set, is used instead of opening Store, which then only places the default key file.
	Backend Backend
	// Origin names this gateway among those that share the ledger. It is part of each derived event id. A bound token decides it.
	Origin string

	// Disabled leaves out everything but [Exported] and [Mirrored] records.
	Disabled bool
	// Messages is [MessagesOff] by default.
	Messages Messages
	// ExecutionIdentity records [Identity], [Fact] and [Lifecycle] inputs.
	ExecutionIdentity bool

	// KeyFile holds the pseudonym key, and is made when first needed. The default is
	// <folder>.key beside a folder, or a file under [os.UserConfigDir] for a bucket.
	// With a URL there is no default, and none is made.
	KeyFile string
	// Key is the text of a key file, to use instead of one.
	Key string

	// Retention is the policy of a ledger that this writer creates: 30 days by default. It lengthens the
	// policy of another where the credentials may, and never shortens one: auditlake policy does that.
	Retention time.Duration
	// PublishAfter publishes rows to their day's partition at this age, without waiting for the day to end.
	PublishAfter time.Duration
	// Maintenance is [MaintenanceAll] by default.
	Maintenance Maintenance

	// QueueSize is [DefaultQueueSize] by default. The queue takes memory only for the records in it.
	QueueSize int
	// Spool is a folder in which queued records, once redacted, outlive the process, and a second later a power
	// cut too: the next writer of the origin that opens with it stores them. Writers of one ledger may share it.
	Spool string

	// SignInterval is [DefaultSignInterval] by default.
	SignInterval time.Duration
	// Alive, if set, holds signs of life back while it returns false. It is for a writer that can outlive the gateway that it speaks for.
	Alive func() bool
	// Auxiliary marks a writer that is no gateway's own, such as that of an import or a server.
	// It leaves no signs of life, and [Open] fails if the ledger is out of reach.
	Auxiliary bool

	// Logger is told of failures in the background. The default is [slog.Default].
	Logger *slog.Logger
	// Now is [time.Now] by default. On S3, the store's clock takes over if Now is more
	// than 15 minutes ahead of it, or if the default is as far behind.
	Now func() time.Time
}

func (c *Config) normalize() error {
	c.Messages = cmp.Or(c.Messages, MessagesOff)
	c.Maintenance = cmp.Or(c.Maintenance, MaintenanceAll)
	c.QueueSize = cmp.Or(c.QueueSize, DefaultQueueSize)
	c.SignInterval = cmp.Or(c.SignInterval, DefaultSignInterval)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Alive == nil {
		c.Alive = func() bool { return true }
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	var check schema.Check
	schema.OneOf(&check, "Messages", c.Messages, MessagesOff, MessagesDirect, MessagesAll)
	schema.OneOf(&check, "Maintenance", c.Maintenance, MaintenanceAll, MaintenancePublish, MaintenanceOff)
	check.NoError("Store", address.CheckStore(c.Store))
	check.NoError("KeyFile", address.CheckPath(c.KeyFile))
	check.NoError("Origin", address.CheckName(c.Origin))
	check.NoError("Spool", address.CheckPath(c.Spool))
	relay.CheckOrigin(&check, "Origin", c.Origin)
	check.That(c.SignInterval >= time.Millisecond, "SignInterval", "must be at least a millisecond")
	relay.CheckSignInterval(&check, "SignInterval", c.SignInterval.Milliseconds())
	check.That(c.Token == "" || c.URL != "", "Token", "needs a URL")
	if c.URL != "" {
		check.That(c.Store == "" && c.Backend == nil, "URL", "takes the place of a store: give one or the other")
		check.That(!c.needsKey() || c.Key != "" || c.KeyFile != "", "KeyFile", "is required with a URL, to record messages or identities: give every gateway the ledger's key")
		c.Maintenance = MaintenanceOff
		c.Origin = relay.OriginOf(access.Bind(context.Background(), wire.ClaimedOrigins(c.Token)...), c.Origin)
	}
	check.That(c.QueueSize > 0, "QueueSize", "must not be negative")
	check.That(c.Retention >= 0, "Retention", "must not be negative")
	check.That(c.PublishAfter >= 0, "PublishAfter", "must not be negative")
	return check.Err()
}

func (c *Config) needsKey() bool {
	return !c.Disabled && (c.Messages != MessagesOff || c.ExecutionIdentity)
}
