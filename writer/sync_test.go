package writer_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// disk keeps only what has been synced: a file's bytes, and the names in the spool.
type disk struct {
	sync.Mutex
	spool    string
	contents map[string][]byte
	names    []os.DirEntry
}

func (d *disk) sync(file *os.File) (err error) {
	d.Lock()
	defer d.Unlock()
	if info, _ := file.Stat(); file.Name() == d.spool {
		d.names, err = file.ReadDir(0)
	} else if !info.IsDir() {
		d.contents[info.Name()], err = os.ReadFile(file.Name())
	}
	return err
}

// afterPowerCut returns a copy of the spool as the next boot finds it.
func (d *disk) afterPowerCut(r *rig) string {
	d.Lock()
	defer d.Unlock()
	spool := r.TempDir()
	for _, file := range d.names {
		text := bytes.ReplaceAll(d.contents[file.Name()], []byte(writer.BootID()), []byte("an-earlier-boot"))
		require.NoError(r, os.WriteFile(filepath.Join(spool, file.Name()), text, 0o600))
	}
	return spool
}

func TestAPowerCutLosesOneSecondAtMostAndLeavesATrace(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells one boot from another")
	}
	simulate(t, func(r *rig) {
		d := &disk{spool: r.TempDir(), contents: map[string][]byte{}}
		writer.OnSync(r.T, d.sync)
		restart := func(spool string) string {
			fresh := newRig(r.T)
			require.NoError(r, fresh.open(writer.Config{Origin: "east", Spool: spool}).Close(r.Context()))
			return fmt.Sprint(len(fresh.stored(schema.Activity)), fresh.notices())
		}
		config := writer.Config{Origin: "east", Spool: d.spool, QueueSize: 3}
		r.down.Store(true)
		w := r.open(config)
		require.NoError(r, w.Record(run(1)))
		require.NoError(r, w.Record(run(2)))
		atOnce := d.afterPowerCut(r)
		time.Sleep(time.Second)
		synctest.Wait()
		require.NoError(r, w.Record(run(3)))
		later := d.afterPowerCut(r)
		require.ErrorIs(r, w.Record(run(4)), writer.ErrQueueFull)
		require.Error(r, w.Close(within(r, time.Millisecond)))
		closed := d.afterPowerCut(r)
		w = r.open(config)
		takenOver := d.afterPowerCut(r)
		require.Error(r, w.Close(within(r, time.Millisecond)))

		assert.Equal(r, "0 [admin.writer.interrupted ended 0]", restart(atOnce))
		assert.Equal(r, "2 [admin.writer.interrupted ended 0]", restart(later))
		assert.Equal(r, "3 [admin.records.dropped  1]", restart(closed))
		assert.Equal(r, "3 [admin.records.dropped  1 admin.writer.interrupted ended 0]", restart(takenOver))
	})
}
