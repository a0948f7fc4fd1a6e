package ledger

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/auditlake/auditlake/schema"
)

// The layout of a ledger. Published files are under <family>/dt=<day>/.
const (
	markerKey        = "ledger.json"
	policyKey        = "policy.json"
	logFolder        = "log/"
	checkpointFolder = "checkpoints/"
	openFolder       = "open/"
	summaryFolder    = "summaries/"
	historyFolder    = "history/"
	linksFolder      = historyFolder + "commits/"
	warrantFolder    = historyFolder + "erasures/"
	expiredDaysKey   = historyFolder + "expired.json"
	asideFolder      = "aside/"
)

// lastNumber inverts the numbers of checkpoints, so that the newest is the first key of a listing.
const lastNumber = 9_999_999_999_999_999

func logKey(number int64) string { return fmt.Sprintf("%s%016d.parquet", logFolder, number) }

func checkpointKey(number int64) string {
	return fmt.Sprintf("%s%016d.json", checkpointFolder, lastNumber-number)
}

// openKey holds the generation that the file was made for: once that has passed, no edit can add the file.
// The first sequence tells apart the files that an erasure has emptied.
func openKey(generation int64, p *Part) string {
	return fmt.Sprintf("%s%s/dt=%s/%016d-%d-%s.parquet", openFolder, p.Family, p.Day, generation, p.First, p.Hash.short())
}

func summaryKey(generation int64, p *Part) string {
	return fmt.Sprintf("%sdt=%s/%016d-%s.parquet", summaryFolder, p.Day, generation, p.Hash.short())
}

func publishedKey(p *Part) string {
	return fmt.Sprintf("%s/dt=%s/%016d-%016d.parquet", p.Family, p.Day, p.First, p.Last)
}

func linksKey(first, last int64, hash Hash) string {
	return fmt.Sprintf("%s%016d-%016d-%s.json.gz", linksFolder, first, last, hash.short())
}

func warrantKey(hash Hash) string { return warrantFolder + hash.short() + ".json" }

// role is what an object is for.
type role int

const (
	foreign role = iota
	markerRole
	policyRole
	expiredDaysRole
	logRole
	checkpointRole
	openRole
	publishedRole
	summaryRole
	linksRole
	warrantRole
	asideRole
)

// name is what a key says about its object.
type name struct {
	role   role
	family schema.Family
	day    schema.Day
	// number is that of a commit, a checkpoint or a generation, or the start of a range that last ends.
	number, last int64
}

func folderOf(key string) string { return key[:strings.LastIndex(key, "/")+1] }

func parseKey(key string) name {
	folder := folderOf(key)
	fields := strings.FieldsFunc(key[len(folder):], func(r rune) bool { return r == '-' || r == '.' })
	number := func(i int) int64 {
		if i >= len(fields) {
			return 0
		}
		n, _ := strconv.ParseInt(fields[i], 10, 64)
		return n
	}
	n := name{number: number(0), last: number(1)}
	switch {
	case key == markerKey:
		n.role = markerRole
	case key == policyKey:
		n.role = policyRole
	case key == expiredDaysKey:
		n.role = expiredDaysRole
	case strings.HasPrefix(key, asideFolder):
		n.role = asideRole
	case key == logKey(n.number) && n.number > 0:
		n.role = logRole
	case key == checkpointKey(lastNumber-n.number):
		n.role, n.number = checkpointRole, lastNumber-n.number
	case folder == linksFolder && n.number > 0:
		n.role = linksRole
	case folder == warrantFolder:
		n.role = warrantRole
	default:
		root, date, _ := strings.Cut(folder, "dt=")
		if !strings.HasSuffix(key, ".parquet") || n.day.UnmarshalText([]byte(strings.TrimSuffix(date, "/"))) != nil {
			return name{}
		}
		family, open := strings.CutPrefix(strings.TrimSuffix(root, "/"), openFolder)
		switch n.family = schema.Family(family); {
		case root == summaryFolder:
			n.role, n.family = summaryRole, schema.Rollups
		case !slices.Contains(schema.Families, n.family):
			return name{}
		case open:
			n.role = openRole
		case key == publishedKey(&Part{Span: Span{Partition: Partition{n.family, n.day}, First: n.number, Last: n.last}}):
			n.role = publishedRole
		default:
			return name{} // never expired, since the ledger did not write it
		}
	}
	return n
}
