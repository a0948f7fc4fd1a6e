package follow

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/schema"
)

const (
	// firstPageLimit keeps the look at an idle gateway small.
	firstPageLimit = 10
	// maxBacklog bounds the events held in memory. OpenClaw keeps 100,000.
	maxBacklog = 200_000
)

// Client calls an OpenClaw gateway.
type Client interface {
	// Methods returns those that the gateway advertises.
	Methods(ctx context.Context) ([]string, error)
	Call(ctx context.Context, method string, params, result any) error
}

// refusal is an error that the gateway answered with. Its text is the gateway's message.
type refusal interface {
	error
	Unavailable() bool
}

// Gateway is the public RPC of an OpenClaw gateway as a [Source]. It gives activity only.
type Gateway struct {
	Client Client
	// legacy is set once the gateway has turned out to lack audit.activity.list.
	legacy bool
}

func (*Gateway) kind() string { return relay.Gateway }

func (*Gateway) lives(schema.Millis) bool { return true } // it has answered

func (g *Gateway) read(ctx context.Context, p *pass) error {
	if p.survey != nil {
		g = &Gateway{Client: g.Client} // so that the first pass that counts says what the gateway lacks
	}
	err := g.readEither(ctx, p)
	if failure, ok := errors.AsType[refusal](err); ok && failure.Unavailable() {
		return errors.New(err.Error()) // OpenClaw does not mark every transient fault as retryable
	}
	return err
}

// readEither uses the newer method if it can. Each has its own mark, so an upgraded gateway's messages are caught up on.
func (g *Gateway) readEither(ctx context.Context, p *pass) error {
	methods, err := g.Client.Methods(ctx)
	if err != nil {
		return err
	}
	if advertised := slices.Contains(methods, schema.MethodList); advertised || !g.legacy {
		err := g.readWith(ctx, p, schema.MethodList)
		if g.legacy = lacksActivityList(err, advertised); !g.legacy {
			return err
		}
		p.log.Warn("the gateway has only " + schema.MethodLegacyList + ", so messages are not mirrored")
	}
	return g.readWith(ctx, p, schema.MethodLegacyList)
}

// lacksActivityList knows that older gateways ask for the admin scope before they look a method up.
func lacksActivityList(err error, advertised bool) bool {
	failure, ok := errors.AsType[refusal](err)
	return ok && (failure.Error() == "unknown method: "+schema.MethodList || failure.Error() == "missing scope: operator.admin" && !advertised)
}

func (g *Gateway) readWith(ctx context.Context, p *pass, method string) error {
	last, marked := p.marks[method]
	backlog, reached, err := g.collect(ctx, method, last)
	if err != nil {
		return err
	}
	if marked && !reached && len(backlog) > 0 {
		taken := last.id != gone && slices.ContainsFunc(backlog, func(r *row) bool { return r.Sequence == last.row })
		p.rewind(method, last, backlog[len(backlog)-1].Sequence, taken || backlog[0].Sequence < last.row)
	}
	for i, r := range slices.Backward(backlog) {
		next := markOf(r.Sequence, r.EventID)
		if err := p.add(ctx, place{method, r.Sequence}, &r.Record, r.err); err != nil {
			return err
		}
		p.marks[method], backlog[i] = next, nil
	}
	return nil
}

// collect returns the events that are newer than a mark, newest first. If it never finds the mark, it returns every event.
func (g *Gateway) collect(ctx context.Context, method string, last mark) (backlog []*row, reached bool, err error) {
	params, below := schema.LegacyListParams{Limit: firstPageLimit}, int64(math.MaxInt64)
	for len(backlog) <= maxBacklog {
		var page struct {
			Events     []jsontext.Value `json:"events"`
			NextCursor string           `json:"nextCursor"`
		}
		if err := g.Client.Call(ctx, method, params, &page); err != nil {
			return nil, false, fmt.Errorf("%s: %w", method, err)
		}
		if page.Events == nil || len(page.Events) == 0 && page.NextCursor != "" {
			return nil, false, retry.Permanent(fmt.Errorf("%s gave a page without events", method))
		}
		for _, text := range page.Events {
			event := decodeEvent(text)
			if event.Sequence < 1 || event.Sequence >= below {
				return nil, false, retry.Permanent(fmt.Errorf("%s gave events that are not in descending order of sequence", method))
			}
			if below = event.Sequence; below == last.row && markOf(below, event.EventID) == last {
				return backlog, true, nil
			}
			backlog = append(backlog, event)
		}
		if page.NextCursor == "" {
			return backlog, false, nil
		}
		params = schema.LegacyListParams{Limit: schema.MaxListLimit, Cursor: page.NextCursor}
	}
	return nil, false, retry.Permanent(fmt.Errorf("%s has more than %d events to catch up on: load them with auditlake ingest", method, maxBacklog))
}

// decodeEvent keeps the members that it knows. Of an event that it cannot read, it keeps the sequence and the id.
func decodeEvent(text jsontext.Value) *row {
	r := &row{Record: schema.Record{Family: schema.Activity}}
	if err := json.Unmarshal(text, &r.Event, schema.Lenient); err != nil {
		var identity struct {
			Sequence int64          `json:"sequence"`
			EventID  jsontext.Value `json:"eventId"`
		}
		_ = json.Unmarshal(text, &identity, schema.Lenient) // the caller refuses a page that has an event without a sequence
		r.Event, r.err = schema.Event{Sequence: identity.Sequence, EventID: strings.Trim(string(identity.EventID), `"`)}, schema.DescribeJSONError(err)
	}
	return r
}
