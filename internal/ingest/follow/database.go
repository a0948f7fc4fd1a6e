package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// A database whose files look unchanged is read once more, since a commit becomes
// visible only after its bytes are written, and after that only now and then.
const looksPerRead = 60

// Database is OpenClaw's state/openclaw.sqlite as a [Source].
//
// It is open only during a pass. A connection that stayed would keep a stopping
// gateway from checkpointing its write-ahead log, and a file that was
// then copied or replaced would lack the rows in that log.
type Database struct {
	path string
	// files are the database and its log at the last pass, and unchanged counts the looks that have found them so since.
	files     [2]fs.FileInfo
	unchanged int
	owners    owners
	// livesUntil is when the gateway is to be taken for stopped.
	livesUntil schema.Millis
}

// OpenDatabase checks that the file exists.
func OpenDatabase(path string) (*Database, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot find OpenClaw's database: %w", err)
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file: name state/openclaw.sqlite in OpenClaw's state folder", path)
	}
	path, err = filepath.Abs(path)
	return &Database{path: path}, err
}

func (*Database) kind() string { return relay.SQLite }

func (d *Database) lives(now schema.Millis) bool { return now < d.livesUntil }

func (d *Database) read(ctx context.Context, p *pass) error {
	path, files, err := d.stat()
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err // logs hold no path
	}
	if err != nil {
		return fmt.Errorf("cannot open the database: %w", err)
	}
	if p.survey != nil {
		return d.readTables(ctx, p, path)
	}
	if !p.again && slices.EqualFunc(files[:], d.files[:], sameContent) {
		if d.unchanged++; d.unchanged%looksPerRead != 1 {
			return nil
		}
	} else {
		d.unchanged = 0
	}
	d.files = [2]fs.FileInfo{}
	if err := d.readTables(ctx, p, path); err != nil {
		return err
	}
	d.files = files
	return nil
}

func (d *Database) stat() (path string, files [2]fs.FileInfo, err error) {
	if path, err = filepath.EvalSymlinks(d.path); err == nil {
		files[0], err = os.Stat(path)
		files[1], _ = os.Stat(path + "-wal") // a stopped gateway leaves none
	}
	return path, files, err
}

func sameContent(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func (d *Database) readTables(ctx context.Context, p *pass, path string) error {
	c, err := connect(path)
	if err != nil {
		return err
	}
	defer c.close()
	d.livesUntil = c.livesUntil()
	// A table that cannot be read holds up no other. Its mark stays, so nothing of it is lost.
	var failures []error
	for _, t := range tailed {
		if c.has(t.name) {
			failures = append(failures, tail(ctx, p, c, t))
		}
	}
	return cmp.Or(append(failures, d.owners.read(ctx, p, c))...)
}

// tail adds the rows that follow a table's mark. Each page starts with the last
// row of the one before: while that is in place, no newer row has a lower rowid.
func tail(ctx context.Context, p *pass, c *connection, t *table) error {
	last, anchored := p.marks[t.name]
	settled := true
	for ctx.Err() == nil {
		from := int64(math.MinInt64)
		if anchored {
			from = last.row
		}
		rows, err := c.page(t, from)
		switch {
		case !anchored:
		case len(rows) > 0 && rows[0].mark() == last:
			rows = rows[1:]
		case err != nil:
			return err
		default:
			oldest, newest, err := c.extent(t)
			if err != nil {
				return err
			}
			taken := last.id != gone && len(rows) > 0 && rows[0].rowid == last.row
			p.rewind(t.name, last, oldest, t.sequenced && (taken || newest < last.row))
			anchored, settled = false, true
			continue
		}
		// The mark stops before a row that can still change, so the next pass reads that row and those after it again.
		for _, r := range rows {
			if err := t.add(ctx, p, r); err != nil {
				return err
			}
			if settled = settled && !r.pending; settled {
				p.marks[t.name] = r.mark()
			}
		}
		if err != nil || len(rows) == 0 {
			return err
		}
		last, anchored = rows[len(rows)-1].mark(), true
	}
	return ctx.Err()
}
