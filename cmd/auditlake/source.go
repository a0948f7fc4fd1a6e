package main

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

// openStore also has the ledger's warnings go to the command's standard error.
func openStore(command *cobra.Command, s *settings.Settings) (objstore.Store, error) {
	s.Log = newLogger(command.ErrOrStderr())
	store, err := objstore.Open(command.Context(), s.Store)
	if err != nil {
		return nil, usageError{err}
	}
	return store, nil
}

// openLedger opens a ledger that must exist, so that a mistyped store is not taken for an empty one.
func openLedger(command *cobra.Command, s *settings.Settings) (*retention.Keeper, error) {
	store, err := openStore(command, s)
	if err != nil {
		return nil, err
	}
	l := s.Keeper(store)
	return l, readyToRead(command.Context(), l, s)
}

// openForUpkeep opens an existing ledger in order to change it.
func openForUpkeep(command *cobra.Command, s *settings.Settings) (*retention.Keeper, error) {
	store, err := openStore(command, s)
	if err != nil {
		return nil, err
	}
	l := s.Keeper(store)
	if err := mustExist(command.Context(), l, s); err != nil {
		return nil, err
	}
	return l, l.Prepare(command.Context())
}

func readyToRead(ctx context.Context, l *retention.Keeper, s *settings.Settings) error {
	err := mustExist(ctx, l, s)
	if err == nil {
		l.NoteRetentionOption(ctx)
	}
	return err
}

func mustExist(ctx context.Context, l *retention.Keeper, s *settings.Settings) error {
	exists, err := l.Exists(ctx)
	if err == nil && !exists {
		return s.NoLedger()
	}
	return err
}

// usesURL reports whether a command is to call an endpoint. A flag wins over a variable, and of two variables the store's wins.
func usesURL(command *cobra.Command, s *settings.Settings) (bool, error) {
	flags := command.Flags()
	if flags.Changed("url") && flags.Changed("store") {
		return false, misuse("give --store or --url, not both")
	}
	return s.URL != "" && (s.Store == "" || flags.Changed("url")), nil
}

// dial returns a client of the endpoint, which sends the first of the tokens.
func dial(s *settings.Settings, tokens []string, variable string) (*client.Client, error) {
	if len(tokens) == 0 {
		return nil, misuse("--url needs a token: set " + variable)
	}
	remote, err := client.New(s.URL, tokens[0])
	if err != nil {
		return nil, usageError{err}
	}
	return remote, nil
}

func dialToRead(s *settings.Settings) (*client.Client, error) {
	return dial(s, s.ReadTokens(), "AUDITLAKE_READ_TOKEN")
}

// source is where a read command gets its answers: the same methods, run here on a store or by an endpoint.
type source struct {
	// Either remote is set, or methods and check are.
	remote  *client.Client
	methods map[string]rpc.Method
	// check runs beside the first call, so that it costs a cold command no round trip.
	check func() error
	close func()
}

// declareSource adds the flags that openSource reads.
func declareSource(command *cobra.Command, s *settings.Settings) {
	settings.Declare(command.Flags(), s.StoreFlags, s.URLFlags, s.ReadTokenFlags, s.QueryFlags)
	for _, family := range schema.AuditFamilies { // no cap limits the methods that it calls, so help leaves them out
		command.Flags().Lookup(string(family) + "-cap").Hidden = true
	}
}

func openSource(command *cobra.Command, s *settings.Settings) (*source, error) {
	if err := refuseEmptyFlags(command); err != nil {
		return nil, err
	}
	if remote, err := usesURL(command, s); err != nil {
		return nil, err
	} else if remote {
		return remoteSource(s)
	}
	store, err := openStore(command, s)
	if err != nil {
		return nil, err
	}
	l := s.Keeper(store)
	reader := service.NewReader(l.Ledger, s)
	exists := make(chan error, 1)
	go func() {
		exists <- readyToRead(command.Context(), l, s)
		close(exists)
	}()
	return &source{methods: reader.Methods(), check: func() error { return <-exists }, close: func() { _ = reader.Close() }}, nil
}

func remoteSource(s *settings.Settings) (*source, error) {
	remote, err := dialToRead(s)
	if err != nil {
		return nil, err
	}
	return &source{remote: remote, close: remote.Close}, nil
}

// choose returns a method of our own, which no cap limits, or else OpenClaw's if the source is such a gateway.
func (s *source) choose(ctx context.Context, ours, openClaws string) (string, error) {
	if s.remote == nil {
		return ours, nil
	}
	if has, err := s.remote.Has(ctx, ours); has || err != nil {
		return ours, err
	}
	return openClaws, nil
}

// call returns a method's answer as JSON.
func (s *source) call(ctx context.Context, method string, params schema.Params) ([]byte, error) {
	if err := params.Normalize(); err != nil {
		return nil, usageError{err}
	}
	request, err := json.Marshal(params)
	if err != nil {
		return nil, usageError{schema.DescribeJSONError(err)}
	}
	if s.remote != nil {
		var answer jsontext.Value
		err := s.remote.Call(ctx, method, jsontext.Value(request), &answer)
		return answer, err
	}
	answer, err := s.methods[method](ctx, nil, request)
	if missing := s.check(); missing != nil {
		return nil, missing
	}
	return answer, err
}
