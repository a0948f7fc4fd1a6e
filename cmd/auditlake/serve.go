package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/internal/api/daemon"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/settings"
)

// serving holds the flags of serve, which demo shares.
type serving struct {
	*settings.Settings
	listen string
	tls    server.TLS
	// epilogue is printed after the address.
	epilogue string
}

func newServeCommand() *cobra.Command {
	s := &serving{Settings: settings.New()}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Answer the audit RPCs over the Gateway WebSocket and HTTP, and serve the web page",
		Long: `Answer the audit RPCs over the Gateway WebSocket (at /) and HTTP (POST /rpc), and serve the web page.
With no token set, it makes a read token and prints it. A write token switches on audit.record.
With --url it passes each read on to a deployed endpoint, so that openclaw audit can use that.`,
		Example: `  auditlake serve --store ledger
  AUDITLAKE_READ_TOKEN=… auditlake serve --url https://example.com`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			listener, err := server.Listen(s.listen, s.tls)
			if err != nil {
				return err
			}
			defer listener.Close()
			return s.run(command, listener)
		},
	}
	settings.Declare(command.Flags(), s.StoreFlags, s.URLFlags, s.listenFlags, func(flags *pflag.FlagSet) {
		flags.Var(settings.Path(&s.tls.CertFile), "tls-cert", "certificate `file`, for HTTPS and wss://")
		flags.Var(settings.Path(&s.tls.KeyFile), "tls-key", "private key `file` of the certificate")
	}, s.ReadTokenFlags, s.WriteTokenFlags, s.QueryFlags, s.OriginFlags, s.RecordingFlags, s.KeyFlags, s.MaintenanceFlags)
	return command
}

func (s *serving) listenFlags(flags *pflag.FlagSet) {
	s.listen = "127.0.0.1:18790"
	flags.Var(settings.Address(&s.listen), "listen", "address to listen on")
}

func (s *serving) run(command *cobra.Command, listener *server.Listener) error {
	s.Log = newLogger(command.ErrOrStderr())
	process := daemon.Server{Settings: s.Settings, Version: buildVersion()}
	remote, err := usesURL(command, s.Settings)
	if remote {
		process.Remote, err = dialToRead(s.Settings)
	} else if err == nil {
		process.Store, err = openStore(command, s.Settings)
		collectOften(s.Settings)
	}
	if err != nil {
		return err
	} else if remote {
		defer process.Remote.Close()
	}
	var madeToken string
	if len(s.ReadTokens()) == 0 {
		madeToken = rpc.NewToken()
		s.ReadToken = madeToken
	}
	process.Started = func() {
		announce(command, listener.URL(), madeToken)
		fmt.Fprint(command.OutOrStdout(), s.epilogue)
	}
	return process.Serve(command.Context(), listener)
}

func announce(command *cobra.Command, url, madeToken string) {
	out := command.OutOrStdout()
	fmt.Fprintln(out, "Listening on", url)
	if madeToken != "" {
		fmt.Fprintf(out, "Read token for this run (set AUDITLAKE_READ_TOKEN to choose one): %s\n", madeToken)
		fmt.Fprintf(out, "Web page:  %s/#token=%s\n", url, madeToken)
		fmt.Fprintf(out, "OpenClaw:  OPENCLAW_GATEWAY_URL=ws%s OPENCLAW_GATEWAY_TOKEN=%s openclaw audit\n", url[len("http"):], madeToken)
	} else {
		fmt.Fprintf(out, "Web page:  %s/ (sign in with the read token)\n", url)
	}
}

// collectOften keeps a server small that only answers. One that records reads every other writer's commits, and would spend its time collecting.
func collectOften(s *settings.Settings) {
	if len(s.WriteTokens()) == 0 {
		setGCPercent(40)
	}
}
