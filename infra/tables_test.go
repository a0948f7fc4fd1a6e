package infra

import (
	"flag"
	"os"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/schema"
)

var update = flag.Bool("update", false, "rewrite tables.json from the Arrow schemas")

func TestGlueColumnsAreTheArrowSchemas(t *testing.T) {
	glueTypes := map[arrow.Type]string{arrow.STRING: "string", arrow.INT64: "bigint", arrow.TIMESTAMP: "timestamp"}
	want := map[schema.Family][]string{}
	for _, family := range schema.Families {
		if family == schema.Erased {
			continue // tombstones hold only hashes
		}
		for _, field := range schema.ArrowSchema(family.Columns()).Fields() {
			require.Contains(t, glueTypes, field.Type.ID())
			want[family] = append(want[family], field.Name+" "+glueTypes[field.Type.ID()])
		}
	}
	if *update {
		text, err := json.Marshal(want, json.Deterministic(true), jsontext.WithIndent("  "))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile("tables.json", append(text, '\n'), 0o644))
	}

	text, err := os.ReadFile("tables.json")
	require.NoError(t, err)
	var got map[schema.Family][]string
	require.NoError(t, json.Unmarshal(text, &got))
	require.Equal(t, want, got, "run: go test ./infra -update")
}
