package filecache

import (
	"slices"

	"github.com/auditlake/auditlake/schema"
)

// Files are the local copies of a source. The first has all the family's columns and no rows.
type Files struct{ files []*file }

// Scan returns a SQL table of the rows in some files, given as SQL for a list of paths.
// Columns are matched by name, as older files lack some. Folders' names do not become columns.
func Scan(paths string) string {
	return "read_parquet(" + paths + ", union_by_name = true, hive_partitioning = false)"
}

// Table returns a SQL table of the rows, and the value of its one parameter. Unless a file lacks a column, it spares DuckDB looking at them all first.
func (fs Files) Table() (sql string, paths []string) {
	lacksColumn := func(f *file) bool { return len(f.filled) != len(fs.files[0].filled) }
	if paths = fs.Paths(); len(paths) == 1 || slices.ContainsFunc(fs.files, lacksColumn) {
		return Scan("?"), paths
	}
	return "read_parquet(?, hive_partitioning = false)", paths[1:]
}

// Paths returns the argument for [Scan].
func (fs Files) Paths() []string {
	paths := make([]string, len(fs.files))
	for i, f := range fs.files {
		paths[i] = f.path
	}
	return paths
}

// AllNull reports whether no row has a value in a column. DuckDB takes as long to read such a column as any other.
func (fs Files) AllNull(column *schema.Column) bool {
	return !slices.ContainsFunc(fs.files, func(f *file) bool { return f.filled[column.Name] || len(f.filled) == 0 })
}
