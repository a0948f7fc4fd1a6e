package auditlake_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers lists the folders from the top down. A package belongs to the longest folder that holds it.
var layers = [][]string{
	{"bench", "cmd", "examples", "functions", "infra", "internal/simulation", "localstack"},
	{"internal/api"},
	{"internal/settings"}, // it configures a writer and a ledger, so it stands above them
	{"internal/query"},
	{"internal/ingest"},
	{"writer"},
	{"internal/api/client", "internal/api/wire", "internal/relay"}, // a writer calls an endpoint with these
	{"internal/ledger/fsck", "internal/ledger/ledgertest", "internal/ledger/retention"},
	{"internal/ledger"},
	{"internal/objstore", "internal/parquet", "internal/pseudonym", "internal/telemetry"},
	{"internal/access", "internal/address", "internal/lru", "internal/parallel", "internal/retry", "internal/timetext"},
	{"schema"},
}

func layerOf(t *testing.T, name string) int {
	for within := name; within != "."; within = path.Dir(within) {
		if i := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, within) }); i >= 0 {
			return i
		}
	}
	require.Failf(t, "a package has no layer", "add the folder of %s to the list", name)
	return 0
}

func TestImportsPointDown(t *testing.T) {
	checked := 0
	require.NoError(t, filepath.WalkDir(".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		for _, spec := range source.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "github.com/auditlake/auditlake/"); ours {
				assert.LessOrEqual(t, layerOf(t, filepath.ToSlash(file)), layerOf(t, imported), "%s must not import %s", file, imported)
				checked++
			}
		}
		return err
	}))
	assert.NotZero(t, checked)
}
