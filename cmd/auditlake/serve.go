package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/api/web"
	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// closeTimeout can be short, since a record is durable before it is acknowledged.
const closeTimeout = 3 * time.Second

// serving is one run of the server.
type serving struct {
	*settings.Settings
	listen string
	tls    server.TLS
	// epilogue is printed after the address.
	epilogue string

	log       *slog.Logger
	telemetry *telemetry.Telemetry
	methods   map[string]rpc.Method
	ready     func(context.Context) error
	// closers run last to first, once calls in flight have been answered.
	closers []func(context.Context) error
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
	}, s.ReadTokenFlags, s.WriteTokenFlags, s.QueryFlags, s.OriginFlags, s.RecordingFlags, s.KeyFlags, s.UpkeepFlags)
	return command
}

func (s *serving) listenFlags(flags *pflag.FlagSet) {
	s.listen = "127.0.0.1:18790"
	flags.Var(settings.Address(&s.listen), "listen", "address to listen on")
}

func (s *serving) run(command *cobra.Command, listener *server.Listener) (err error) {
	ctx := command.Context()
	s.log = newLogger(command.ErrOrStderr())
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer(ctx))
		}
	}()
	metrics := telemetry.NewPrometheus()
	if s.telemetry, err = telemetry.New(ctx, metrics, s.log); err != nil {
		return err
	}
	s.closers = append(s.closers, s.telemetry.Close)
	remote, err := usesURL(command, s.Settings)
	if err != nil {
		return err
	}
	if remote {
		err = s.forward()
	} else {
		err = s.answer(command)
	}
	if err != nil {
		return err
	}
	var madeToken string
	if len(s.Tokens().Read) == 0 {
		madeToken = rpc.NewToken()
		s.ReadToken = madeToken
	}
	handler, err := rpc.NewHandler(rpc.Config{Methods: s.methods, Tokens: s.Tokens(), Observer: s.telemetry, Log: s.log})
	if err != nil {
		return usageError{err}
	}
	announce(command, listener.URL(), madeToken)
	fmt.Fprint(command.OutOrStdout(), s.epilogue)
	return listener.Serve(ctx, server.Config{RPC: handler, Ready: s.ready, Metrics: metrics, Page: web.Handler(), Version: buildVersion(), Log: s.log})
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

// forward passes reads on to the endpoint, under the read token that this server itself asks for.
func (s *serving) forward() error {
	from, err := remoteSource(s.Settings)
	if err != nil {
		return err
	}
	s.methods, s.WriteToken = from.methods, ""
	s.ready = func(ctx context.Context) error {
		_, err := from.call(ctx, schema.MethodList, &schema.LegacyListParams{Limit: 1})
		return err
	}
	s.closers = append(s.closers, func(context.Context) error {
		from.close()
		return nil
	})
	return nil
}

// answer serves the store, and records into it if there is a write token.
func (s *serving) answer(command *cobra.Command) error {
	ctx := command.Context()
	store, err := openStore(command, s.Settings)
	if err != nil {
		return err
	}
	store = objstore.Intercept(store, s.telemetry.CountStore)
	l := s.Ledger(store)
	collectOften()
	reader := service.NewReader(l, s.Settings)
	s.methods, s.ready = reader.Methods(), reader.Ready
	s.closers = append(s.closers, func(context.Context) error { return reader.Close() })

	if len(s.Tokens().Write) > 0 {
		w, err := writer.Open(ctx, s.Writer(store, s.log))
		if err != nil {
			return err
		}
		s.closers, s.methods[schema.MethodRecord] = append(s.closers, w.Close), ingest.Method(w, s.telemetry.CountRejected)
		s.telemetry.WatchWriter(w.Stats)
		return nil
	}
	err = mustExist(ctx, l, s.Settings)
	if _, absent := os.Stat(s.Store); errors.Is(err, errNoLedger) && (absent == nil || objstore.IsS3(s.Store)) {
		if err := l.CheckVacant(ctx); err != nil {
			return err
		}
		s.log.Warn("the store holds no ledger yet, so answers are empty until a writer starts one")
		return nil
	}
	if err == nil && s.Maintenance != writer.MaintenanceOff {
		s.maintainInBackground(ctx, store, l)
	} else if err == nil {
		l.NoteRetentionOption(ctx)
	}
	return err
}

// maintainInBackground opens a writer that records nothing, for its hourly maintenance. Read-only credentials still serve.
func (s *serving) maintainInBackground(ctx context.Context, store objstore.Store, l *ledger.Ledger) {
	s.Enabled = false
	open := sync.OnceValue(func() *writer.Writer {
		w, err := writer.Open(ctx, s.Writer(store, s.log))
		if err != nil && ctx.Err() == nil {
			s.log.Warn("this server does no maintenance", "error", err)
			l.NoteRetentionOption(ctx)
		}
		return w
	})
	go open()
	s.closers = append(s.closers, func(ctx context.Context) error {
		if w := open(); w != nil {
			return w.Close(ctx)
		}
		return nil
	})
}
