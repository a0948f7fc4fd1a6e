package writer

import (
	"os"
	"testing"
)

var BootID = bootID

// OnSync puts a function in the place of fsync until the test ends.
func OnSync(t *testing.T, sync func(*os.File) error) {
	syncFile = sync
	t.Cleanup(func() { syncFile = (*os.File).Sync })
}
