// Package layout names the objects of a ledger. docs/storage.md says what each holds.
package layout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/auditlake/auditlake/schema"
)

// Fixed keys and folders. Published files are under <family>/dt=<day>/.
const (
	Marker      = "ledger.json"
	Policy      = "policy.json"
	ExpiredDays = "history/expired.json"

	LogFolder        = "log/"
	CheckpointFolder = "checkpoints/"
	ResumedFolder    = CheckpointFolder + "resumed/"
	RestartFolder    = CheckpointFolder + "restarts/"
	InboxFolder      = "inbox/"
	ManifestFolder   = "manifests/"
	OpenFolder       = "open/"
	SummaryFolder    = string(schema.Summaries) + "/"
	LinksFolder      = "history/commits/"
	RecentFolder     = "history/recent/"
	ErasureFolder    = "history/erasures/"
	AsideFolder      = "aside/"
)

type sum = [sha256.Size]byte

// Short is the half of a hash that names hold.
func Short(hash sum) string { return hex.EncodeToString(hash[:len(hash)/2]) }

// NamedFor reports whether a key ends in the hash, as that of an object does whose content decides its name.
func NamedFor(key string, hash sum) bool { return strings.Contains(key, Short(hash)+".") }

// Log names a commit.
func Log(number int64) string { return fmt.Sprintf("%s%016d.parquet", LogFolder, number) }

const lastNumber = 9_999_999_999_999_999

// newestFirst inverts a number, so that the newest object is the first key of a listing.
func newestFirst(folder string, number int64) string {
	return fmt.Sprintf("%s%016d.json", folder, lastNumber-number)
}

// Checkpoint names the checkpoint of a commit.
func Checkpoint(number int64) string { return newestFirst(CheckpointFolder, number) }

// Resumed names the sign that recording went on after a commit.
func Resumed(number int64) string { return newestFirst(ResumedFolder, number) }

// Restart names the agreement on where the log goes on after a ledger's nth lapse.
func Restart(n int64) string { return newestFirst(RestartFolder, n) }

// InboxID tells apart the batches that wait for the commits after one.
func InboxID(after int64, random string) string { return fmt.Sprintf("%016d-%s", after, random) }

// InboxNumber returns that commit.
func InboxNumber(id string) int64 {
	digits, _, _ := strings.Cut(id, "-")
	number, _ := strconv.ParseInt(digits, 10, 64)
	return number
}

// Inbox names a batch that waits.
func Inbox(id string) string { return InboxFolder + id + ".parquet" }

// Period is a day, or the month that begins with that day.
type Period struct {
	Day   schema.Day
	Month bool
}

// MonthOf returns the month of a day.
func MonthOf(d schema.Day) Period {
	return Period{d - schema.Day(d.Start().Time().Day()-1), true} //nolint:gosec // at most 30
}

// End returns the last millisecond of the period.
func (p Period) End() schema.Millis {
	if p.Month {
		return MonthOf(p.Day+31).Day.Start() - 1
	}
	return p.Day.End()
}

// Compare orders periods by their names.
func (p Period) Compare(q Period) int { return strings.Compare(p.String(), q.String()) }

func (p Period) String() string {
	if p.Month {
		return strings.TrimSuffix(p.Day.String(), "-01")
	}
	return p.Day.String()
}

// Manifest names a period's list of files. Like an open file's, its name holds the
// generation that it was made for: once that has passed, no commit can begin to list it.
func Manifest(period Period, generation int64, hash sum) string {
	return fmt.Sprintf("%s%s_%016d-%s.json", ManifestFolder, period, generation, Short(hash))
}

// Open names a file that is not published. The first sequence tells apart the files that an erasure has emptied.
func Open(family schema.Family, day schema.Day, generation, first int64, hash sum) string {
	return fmt.Sprintf("%s%s/dt=%s/%016d-%d-%s.parquet", OpenFolder, family, day, generation, first, Short(hash))
}

// Summary names a file of a month's summaries.
func Summary(month schema.Day, generation int64, hash sum) string {
	return fmt.Sprintf("%sdt=%s/%016d-%s.parquet", SummaryFolder, month, generation, Short(hash))
}

// Published names a file by the sequences that it began with.
func Published(family schema.Family, day schema.Day, first, last int64) string {
	return fmt.Sprintf("%s/dt=%s/%016d-%016d.parquet", family, day, first, last)
}

// Links names a piece of the hash chain, in [LinksFolder] or [RecentFolder].
func Links(folder string, first, last int64, hash sum) string {
	return fmt.Sprintf("%s%016d-%016d-%s.json.gz", folder, first, last, Short(hash))
}

// Erasure names an erasure manifest.
func Erasure(hash sum) string { return ErasureFolder + Short(hash) + ".json" }

// Aside names the place of an object that the repair in a commit took out.
func Aside(commit int64, key string) string {
	return fmt.Sprintf("%s%016d/%s", AsideFolder, commit, key)
}

// Kind is what an object is for.
type Kind int

// Kinds.
const (
	Foreign Kind = iota
	KindMarker
	KindPolicy
	KindExpiredDays
	KindLog
	KindCheckpoint
	KindResumed
	KindRestart
	KindInbox
	KindManifest
	KindOpen
	KindPublished
	KindSummary
	KindLinks
	KindRecentLinks
	KindErasure
	KindAside
)

// Name is what a key says about its object.
type Name struct {
	Kind   Kind
	Family schema.Family
	Period
	// Number is that of a commit or a generation, or the start of a range that Last ends.
	Number, Last int64
	// ID is that of a batch in the inbox.
	ID string
}

// Folder returns a key up to its last slash.
func Folder(key string) string { return key[:strings.LastIndex(key, "/")+1] }

// Parse returns the zero name for a key that no ledger writes.
func Parse(key string) (n Name) {
	folder := Folder(key)
	period, numbered, dated := strings.Cut(key[len(folder):], "_")
	if !dated {
		numbered = period
	}
	fields := append(strings.FieldsFunc(numbered, func(r rune) bool { return r == '-' || r == '.' }), "", "")
	n.Number, _ = strconv.ParseInt(fields[0], 10, 64)
	n.Last, _ = strconv.ParseInt(fields[1], 10, 64)
	switch inverted := lastNumber - n.Number; {
	case key == Marker:
		n.Kind = KindMarker
	case key == Policy:
		n.Kind = KindPolicy
	case key == ExpiredDays:
		n.Kind = KindExpiredDays
	case strings.HasPrefix(key, AsideFolder):
		n.Kind = KindAside
	case key == Log(n.Number) && n.Number > 0:
		n.Kind = KindLog
	case key == Checkpoint(inverted):
		n.Kind, n.Number = KindCheckpoint, inverted
	case key == Resumed(inverted):
		n.Kind, n.Number = KindResumed, inverted
	case key == Restart(inverted):
		n.Kind, n.Number = KindRestart, inverted
	case key == Inbox(InboxID(n.Number, fields[1])):
		n.Kind, n.ID = KindInbox, InboxID(n.Number, fields[1])
	case folder == ManifestFolder && n.Day.UnmarshalText([]byte(period)) == nil:
		n.Kind = KindManifest
	case folder == ManifestFolder && n.Day.UnmarshalText([]byte(period+"-01")) == nil:
		n.Kind, n.Month = KindManifest, true
	case folder == LinksFolder && n.Number > 0:
		n.Kind = KindLinks
	case folder == RecentFolder && n.Number > 0:
		n.Kind = KindRecentLinks
	case folder == ErasureFolder:
		n.Kind = KindErasure
	default:
		return parseFile(key, n)
	}
	return n
}

func parseFile(key string, n Name) Name {
	root, date, _ := strings.Cut(Folder(key), "/dt=")
	family, open := strings.CutPrefix(root, OpenFolder)
	switch n.Family = schema.Family(family); {
	case !strings.HasSuffix(key, ".parquet") || n.Day.UnmarshalText([]byte(strings.TrimSuffix(date, "/"))) != nil:
	case n.Family == schema.Summaries && !open:
		n.Kind = KindSummary
	case !slices.Contains(schema.Families, n.Family):
	case open:
		n.Kind = KindOpen
	case key == Published(n.Family, n.Day, n.Number, n.Last):
		n.Kind = KindPublished
	}
	if n.Kind == Foreign {
		return Name{}
	}
	return n
}

var litter = regexp.MustCompile(`^\.|/$|_\$folder\$$|(^|/)(\._[^/]*|\.DS_Store|\.directory|Icon\r|(?i:thumbs\.db|ehthumbs\.db|desktop\.ini))$`)

// IsLitter is true of what a crash, a desktop or an S3 tool leaves in a store, which no reader takes for data: hidden names
// at its root, scratch files among them, markers of folders, and the files in which desktops keep icons and attributes.
func IsLitter(key string) bool { return key == "" || litter.MatchString(key) }
