// Package duck opens in-memory DuckDB databases that fetch nothing from the network and stay within a memory limit.
package duck

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/auditlake/auditlake/schema"
)

// Options are the limits of a database.
type Options struct {
	// Threads is how many one query may use. Zero means one for each processor.
	Threads int
	// MemoryBytes is DuckDB's memory limit. Zero leaves it at most of the machine's memory.
	MemoryBytes int64
	// Spill is the folder for what does not fit in memory. Without one such a query fails.
	Spill string
	// SpillBytes is the most that Spill may hold. Zero leaves it at most of the disk.
	SpillBytes int64
}

func (options Options) settings() url.Values {
	settings := url.Values{
		"autoinstall_known_extensions": {"false"},
		"autoload_known_extensions":    {"false"},
		"enable_external_file_cache":   {"false"}, // the files are local, so the system caches them
		"temp_directory":               {options.Spill},
	}
	if options.Threads > 0 {
		settings.Set("threads", strconv.Itoa(options.Threads))
	}
	if options.MemoryBytes > 0 {
		settings.Set("memory_limit", strconv.FormatInt(options.MemoryBytes, 10)+"B")
	}
	if options.SpillBytes > 0 {
		settings.Set("max_temp_directory_size", strconv.FormatInt(options.SpillBytes, 10)+"B")
	}
	return settings
}

// Open starts a database for database/sql. Close the connector to free it.
func Open(options Options) (*duckdb.Connector, error) {
	connector, err := duckdb.NewConnector("?"+options.settings().Encode(), nil)
	if err != nil {
		return nil, fmt.Errorf("start DuckDB: %w", err)
	}
	return connector, nil
}

// Lockdown returns the statements that keep a database from any file outside the folders, and from changing its settings.
func Lockdown(folders ...string) string {
	return "SET allowed_directories = " + List(folders) + "::VARCHAR[]; " +
		"SET enable_external_access = false; SET lock_configuration = true"
}

// ReadAhead makes DuckDB read a Parquet column in one piece. Otherwise each field of a page's header takes a system call.
const ReadAhead = "SET GLOBAL prefetch_all_parquet_files = true; "

// OnlyOptimizers returns a script that switches off every optimizer but those named.
func OnlyOptimizers(names ...string) string {
	return "SET VARIABLE others = (SELECT string_agg(name) FROM duckdb_optimizers() WHERE name NOT IN " + List(names) + "); " +
		"SET disabled_optimizers = getvariable('others'); RESET VARIABLE others; "
}

func micros(at schema.Millis) int64 { return int64(min(at, schema.MaxSafeInteger)) * 1000 }

// Quote makes text a SQL string literal, for the places where DuckDB takes no parameter.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// List makes texts a SQL list literal.
func List(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = Quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
