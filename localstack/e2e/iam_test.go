//go:build integration

package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
)

// Neither moto nor LocalStack's free edition applies IAM conditions, so this file does. It knows
// just the grammar that the module uses, and a policy with anything more fails to load.

type statement struct {
	Effect           string
	Action, Resource []string
	Condition        struct{ Null map[string]string }
}

type policy []statement

// access is a request as IAM sees it. Header is the condition key of a conditional write.
type access struct{ Action, Resource, Header string }

func (p policy) allows(a access) bool {
	has := func(effect string) bool {
		return slices.ContainsFunc(p, func(s statement) bool { return s.Effect == effect && s.covers(a) })
	}
	return has("Allow") && !has("Deny")
}

func (s statement) covers(a access) bool {
	for key, absent := range s.Condition.Null {
		if (a.Header != key) != (absent == "true") {
			return false
		}
	}
	return matches(s.Action, a.Action) && matches(s.Resource, a.Resource)
}

func matches(patterns []string, value string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(value)
	})
}

type policyResource struct {
	ARN       string `json:"arn"`
	PolicyARN string `json:"policy_arn"`
	Policy    string `json:"policy"`
}

func (r policyResource) parse(t *testing.T) policy {
	t.Helper()
	var document struct {
		Version   string
		Statement policy
	}
	require.NoError(t, json.Unmarshal([]byte(r.Policy), &document, json.RejectUnknownMembers(true)))
	return document.Statement
}

// managedPolicy returns the gateway, query, maintenance or analyst policy.
func managedPolicy(t *testing.T, name string) policy {
	t.Helper()
	return resources[policyResource](t, &deployed.Values, "aws_iam_policy")[name].parse(t)
}

// rolePolicy returns all that a function's role holds.
func rolePolicy(t *testing.T, function string) policy {
	t.Helper()
	all := resources[policyResource](t, &deployed.Values, "aws_iam_role_policy")[function].parse(t)
	attached := resources[policyResource](t, &deployed.Values, "aws_iam_role_policy_attachment")[function].PolicyARN
	for _, managed := range resources[policyResource](t, &deployed.Values, "aws_iam_policy") {
		if managed.ARN == attached {
			all = append(all, managed.parse(t)...)
		}
	}
	return all
}

// proxy returns the address of a way to the stack that denies the requests which it does not admit.
func proxy(t *testing.T, admits func(*http.Request) bool) string {
	t.Helper()
	target, err := url.Parse(deployed.Endpoint)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admits(r) {
			forward.ServeHTTP(w, r)
		} else {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// guard stands between one role and the stack. It records each request, and fails the test on one that the policy refuses.
type guard struct {
	URL  string
	mu   sync.Mutex
	seen []access
}

func newGuard(t *testing.T, p policy) *guard {
	t.Helper()
	g := new(guard)
	g.URL = proxy(t, func(r *http.Request) bool {
		a := accessOf(r)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.seen = append(g.seen, a)
		return assert.True(t, p.allows(a), "the policy refuses %+v", a)
	})
	return g
}

// kinds returns the distinct actions so far, each with its conditional header.
func (g *guard) kinds() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	var kinds []string
	for _, a := range g.seen {
		kinds = append(kinds, strings.TrimSpace(a.Action+" "+a.Header))
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// objectARN names a key under the ledger's root.
func objectARN(key string) string {
	return "arn:aws:s3:::" + strings.TrimPrefix(deployed.Module().Store, "s3://") + "/" + key
}

// writeOf names the permission that a store operation needs, if it is a write.
func writeOf(op objstore.Op, key string) (access, bool) {
	a, writes := map[objstore.Op]access{
		objstore.OpCreate: {Action: "s3:PutObject", Header: "s3:if-none-match"},
		objstore.OpSwap:   {Action: "s3:PutObject", Header: "s3:if-match"},
		objstore.OpDelete: {Action: "s3:DeleteObject"},
	}[op]
	a.Resource = objectARN(key)
	return a, writes
}

// accessOf names the permission that a request needs. One that it does not know gets a name that no policy allows.
func accessOf(r *http.Request) access {
	actions := map[string]string{"AmazonSSM.GetParameter": "ssm:GetParameter", "secretsmanager.GetSecretValue": "secretsmanager:GetSecretValue"}
	if action := actions[r.Header.Get("X-Amz-Target")]; action != "" {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var input struct {
			Name     string
			SecretID string `json:"SecretId"`
		}
		_ = json.Unmarshal(body, &input)
		return access{Action: action, Resource: input.Name + input.SecretID}
	}

	a := access{Action: r.Method + " " + r.URL.RawQuery, Resource: "arn:aws:s3:::" + strings.Trim(r.URL.Path, "/")}
	query := r.URL.Query()
	switch operation := query.Get("x-id"); {
	case r.Method == http.MethodGet && query.Has("list-type"):
		a.Action = "s3:ListBucket"
	case operation != "" && len(query) == 1:
		a.Action = "s3:" + operation
	}
	for _, header := range []string{"if-none-match", "if-match"} {
		if r.Header.Get(header) != "" {
			a.Header = "s3:" + header
		}
	}
	return a
}
