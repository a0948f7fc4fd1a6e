package main

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/schema"
)

// query is a request to any of the systems. Its JSON is the parameters of auditlake's method.
type query struct {
	RunID      string        `json:"runId,omitzero"`
	SessionKey string        `json:"sessionKey,omitzero"`
	AgentID    string        `json:"agentId,omitzero"`
	ToolName   string        `json:"toolName,omitzero"`
	Origin     string        `json:"origin,omitzero"`
	Kind       string        `json:"kind,omitzero"`
	Status     string        `json:"status,omitzero"`
	After      schema.Millis `json:"after,omitzero"`
	Before     schema.Millis `json:"before,omitzero"`
	Limit      int           `json:"limit,omitzero"`
	GroupBy    []string      `json:"groupBy,omitzero"`
}

// filter requires a field, which has a flag of another name, to equal a value.
type filter struct{ field, flag, value string }

func (q query) filters() (given []filter) {
	for _, f := range []filter{
		{"runId", "run", q.RunID}, {"sessionKey", "session", q.SessionKey}, {"agentId", "agent", q.AgentID}, {"toolName", "tool", q.ToolName},
		{"origin", "origin", q.Origin}, {"kind", "kind", q.Kind}, {"status", "status", q.Status},
	} {
		if f.value != "" {
			given = append(given, f)
		}
	}
	return given
}

// run is what the requests of a shape vary by: one run of the ledger.
type run struct {
	id, session, agent, origin string
	at                         schema.Millis
}

// shape is a kind of request.
type shape struct {
	name, method string
	about        func(run) query
}

var (
	newestPage = shape{"Newest 100", schema.MethodList, func(run) query { return query{} }}
	fullPage   = shape{"Newest 500", schema.MethodList, func(run) query { return query{Limit: 500} }}
	oneRun     = shape{"One run", schema.MethodList, func(r run) query { return query{RunID: r.id} }}
	unknownRun = shape{"An unknown run", schema.MethodList, func(r run) query { return query{RunID: r.id + "-never"} }}
	oneSession = shape{"One session", schema.MethodList, func(r run) query { return query{SessionKey: r.session} }}
	failures   = shape{"An agent's failures", schema.MethodList, func(r run) query {
		return query{AgentID: r.agent, Status: "failed", Before: r.at}
	}}
	pastHour = shape{"One past hour", schema.MethodList, func(r run) query { return query{After: r.at, Before: r.at.Add(time.Hour)} }}
	noMatch  = shape{"No match in 30 days", schema.MethodList, func(run) query { return query{Kind: "message", Status: "started"} }}
	rareTool = shape{"A rare tool", schema.MethodSearch, func(r run) query { return query{ToolName: rareToolName(int(r.at))} }}
	byTool   = shape{"Failures by tool", schema.MethodStats, func(r run) query {
		return query{Origin: r.origin, Kind: "tool_action", Status: "failed", GroupBy: []string{"toolName"}}
	}}
	inspection = shape{"Inspect a run", schema.MethodInspect, oneRun.about}

	// usualShapes are measured through each of auditlake's interfaces.
	usualShapes = []shape{newestPage, fullPage, oneRun, noMatch, inspection}
)

func (q query) params() []byte { return must(json.Marshal(q)) }

// args returns the command line of one of [usualShapes].
func (s shape) args(r run) []string {
	args, q := []string{"list", "--json"}, s.about(r)
	if s.method == schema.MethodInspect {
		args[0] = "inspect"
	}
	for _, f := range q.filters() {
		args = append(args, "--"+f.flag, f.value)
	}
	if q.Limit != 0 {
		args = append(args, "--limit", fmt.Sprint(q.Limit))
	}
	return args
}
