package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/ingest/demo"
	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/writer"
)

// demoEvents is enough for full charts, and few enough for a quick start.
const demoEvents = 120_000

func newDemoCommand() *cobra.Command {
	s := &serving{Settings: settings.New()}
	command := &cobra.Command{
		Use:   "demo",
		Short: "Serve a year of sample activity, and print a link to the web page",
		Long: `Write a year of sample activity through the real writer, serve it, and print a link to the web page.
The ledger is temporary unless --store names a folder. AUDITLAKE_STORE is ignored.`,
		Example: `  auditlake demo
  auditlake demo --store demo-ledger`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return runDemo(command, s) },
	}
	// This flag has no variable, since AUDITLAKE_STORE names a real ledger.
	command.Flags().Var(settings.Path(&s.Store), "store", "a new or empty `folder` to keep the ledger in, or one from an earlier demo")
	settings.Declare(command.Flags(), s.listenFlags, s.ReadTokenFlags)
	return command
}

func runDemo(command *cobra.Command, s *serving) error {
	listener, err := server.Listen(s.listen, s.tls) // first, so that a port in use is not found only after the wait
	if err != nil {
		return err
	}
	defer listener.Close()
	if s.Store == "" {
		temporary, err := os.MkdirTemp("", "auditlake-demo-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(temporary)
		s.Store = filepath.Join(temporary, "ledger")
	}
	now := time.Now()
	stop := showWorking(command, "Writing a year of sample activity")
	err = demo.Fill(command.Context(), s.Store, sample.Config{Seed: 1, From: now.AddDate(-1, 0, 0), To: now, Events: demoEvents})
	stop()
	if errors.Is(err, demo.ErrOccupied) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	s.Maintenance, s.epilogue = writer.MaintenanceOff, suggestions(s.Store)
	return s.run(command, listener)
}

func suggestions(store string) string {
	return fmt.Sprintf(`
To try in another terminal (in a checkout, auditlake is go run ./cmd/auditlake):
  export AUDITLAKE_STORE='%s'
  auditlake list --status failed --limit 10
  auditlake inspect --run %s
  auditlake stats --kind tool_action --group-by tool
  auditlake sql 'SELECT agent_id, count(*) FROM runs GROUP BY ALL'

Stop with Ctrl-C.
`, strings.ReplaceAll(store, "'", `'\''`), sample.AmbiguousRunID)
}
