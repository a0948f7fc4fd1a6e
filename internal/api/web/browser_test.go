//go:build integration

package web_test

import (
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/ingest/demo"
	"github.com/auditlake/auditlake/internal/ingest/sample"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

const signedIn = "#token=" + readToken

func TestPage(t *testing.T) {
	folder, now := filepath.Join(t.TempDir(), "ledger"), time.Now()
	require.NoError(t, demo.Fill(t.Context(), folder, sample.Config{Seed: 1, From: now.AddDate(0, 0, -45), To: now, Events: 20_000}))
	sampled, browser := serve(t, folder), startBrowser(t)

	t.Run("from sign-in through a failing tool to its run", func(t *testing.T) { signInAndFindAFailure(openTab(browser, t, sampled.url)) })
	for name, test := range map[string]func(tab){
		"the token leaves the address": tokenLeavesTheAddress,
		"paging and Back":              pagingAndBack,
		"filters":                      filters,
		"ambiguous run":                ambiguousRun,
		"charts":                       charts,
		"light, dark and narrow":       everyLook,
		"slow and failed calls":        sampled.slowAndFailedCalls,
	} {
		t.Run(name, func(t *testing.T) { test(openTab(browser, t, sampled.url+signedIn)) })
	}
	t.Run("the ledger's pairing", func(t *testing.T) {
		folder := filepath.Join(t.TempDir(), "ledger")
		untidyCalls(openTab(browser, t, serve(t, folder).url+signedIn), folder)
	})
	t.Run("origins with the same ids", func(t *testing.T) {
		folder := filepath.Join(t.TempDir(), "ledger")
		collidingRuns(openTab(browser, t, serve(t, folder).url+signedIn), folder)
	})
	t.Run("an empty ledger, then hostile ids", func(t *testing.T) {
		folder := filepath.Join(t.TempDir(), "ledger")
		hostileIDs(openTab(browser, t, serve(t, folder).url+signedIn), folder)
	})
}

func signInAndFindAFailure(b tab) {
	for token, refusal := range map[string]string{"wrong": "not accepted", "wröng…": "not accepted", writeToken: "record but not read"} {
		b.enter("[name=token]", token)
		assert.Contains(b, b.text("[role=alert]"), refusal)
		assert.Zero(b, evaluate[int](b, "sessionStorage.length"))
	}
	b.photograph("sign-in")
	b.enter("[name=token]", readToken)

	const worst = `[aria-label="Most failing tools"] tbody tr:first-child `
	tool := "Tool" + b.text(worst+".name")
	failed, err := strconv.Atoi(b.text(worst + `a[href*="status=failed"]`))
	require.NoError(b, err)
	b.click(worst + `a[href*="status=failed"]`)
	listed := b.texts(".events td.what")
	for b.text("#older") != "" {
		b.click("#older")
		listed = append(listed, b.texts(".events td.what")...)
	}
	assert.Equal(b, slices.Repeat([]string{tool}, failed), listed, "a figure leads to exactly its events")

	runID := b.texts(".events td.run")[0]
	b.click(".events td.run a")
	assert.Equal(b, runID, b.text(".run-id"))
	assert.Contains(b, b.text(".timeline td:not(.lane)"), tool+"\nfailed")
	assert.Contains(b, b.text(`[aria-label=Identity]`), "hmac-sha256:v1:")
	assert.Contains(b, b.text(`[aria-label=Decisions]`), "run admission")

	b.click("#sign-out")
	assert.Equal(b, "Sign in", b.text("h1"))
	b.enter("[name=token]", readToken)
	assert.Equal(b, runID, b.text(".run-id"), "a shared link opens after signing in")
}

func tokenLeavesTheAddress(b tab) {
	assert.Equal(b, "#/overview", b.address())
	history, err := chromedp.Run(b.ctx, chromedp.NavigationEntries())
	require.NoError(b, err)
	for _, entry := range history.Entries {
		assert.NotContains(b, entry.URL, "token")
	}
	b.do(chromedp.Reload())
	assert.Equal(b, "Overview", b.text("h1"))
	assert.NotContains(b, evaluate[string](b, "document.documentElement.outerHTML"), readToken)
}

func pagingAndBack(b tab) {
	b.click(`nav a[href="#/activity"]`)
	first := b.texts(".events td.when")
	require.Len(b, first, 50)
	b.click("#older")
	second := b.texts(".events td.when")
	assert.Less(b, second[49], first[49])
	b.do(chromedp.Reload())
	assert.Equal(b, second, b.texts(".events td.when"))
	b.do(script("history.back()"), chromedp.WaitNotPresent(chromedp.CSS("#newest")))
	assert.Equal(b, first, b.texts(".events td.when"))
}

func filters(b tab) {
	b.visit("#/activity?errorCode=tool_failed&origin=gateway-eu")
	b.enter("#filter-toolName", "exec")
	assert.Equal(b, "#/activity?toolName=exec&errorCode=tool_failed&origin=gateway-eu", b.address())
	for cell, want := range map[string]string{"what": "Toolexec", "why": "tool_failed", "origin": "gateway-eu"} {
		assert.Equal(b, []string{want}, slices.Compact(b.texts(".events td."+cell)))
	}
	for fragment, want := range map[string]string{
		"#/activity?kind=agent_run&channel=slack": "applies only to kind message",
		"#/activity?after=2027-02-30":             "From (UTC) is not a time",
		"#/activity?agentId=nobody":               "No events match",
		"#/run?runId=nothing":                     "No retained record has this run id",
	} {
		b.visit(fragment)
		assert.Contains(b, b.text(".notice"), want)
	}
}

func ambiguousRun(b tab) {
	b.visit("#/run")
	b.enter("[name=runId]", sample.AmbiguousRunID)
	executions := b.texts(".executions .ident")
	require.Len(b, executions, 2)
	assert.Empty(b, b.texts("[aria-label=Identity]"))
	assert.Contains(b, b.texts(".timeline .badge"), "unfinished")
	for i, ingress := range []string{"channel", "recovery"} {
		b.click(".executions a:nth-child(" + strconv.Itoa(i+1) + ")")
		assert.Contains(b, b.address(), "executionId="+executions[i])
		assert.Contains(b, b.text("[aria-label=Identity]"), "Came in by"+ingress)
	}
	b.do(chromedp.Reload())
	assert.Equal(b, executions[1], b.text(".executions [aria-current] .ident"))
	assert.Contains(b, b.text("[aria-label=Identity]"), executions[1])
}

func charts(b tab) {
	for _, id := range []string{"24h", "7d", "all", "1y", "90d"} {
		b.click("#range-" + id)
		assert.NotEmpty(b, b.texts(".chart a.slot"), id)
		assert.Empty(b, b.texts("[role=alert]"), id)
	}
	b.do(chromedp.Focus(chromedp.CSS(`.chart .slot[tabindex="0"]`)), chromedp.KeyEvent(strings.Repeat(kb.ArrowLeft, 35)))
	assert.Contains(b, b.text(".tip:not([hidden])"), "These events have expired")
	assert.False(b, evaluate[bool](b, "document.activeElement.hasAttribute('href')"))
	b.photograph("expired")

	b.do(chromedp.KeyEvent(kb.End + kb.ArrowLeft))
	day, err := time.Parse("2 Jan 2006", strings.Replace(b.text(".tip:not([hidden]) strong"), "Sept", "Sep", 1))
	require.NoError(b, err)
	b.do(chromedp.KeyEvent(kb.Enter))
	times := b.texts(".events td.when")
	require.NotEmpty(b, times)
	for _, when := range times {
		assert.Contains(b, when, day.Format(time.DateOnly))
	}
}

func everyLook(b tab) {
	b.visit("#/run?runId=" + sample.AmbiguousRunID)
	b.click(".executions a")
	backgrounds := map[string]string{}
	for view, fragment := range map[string]string{"overview": "#/overview", "activity": "#/activity", "run": b.address()} {
		b.visit(fragment)
		for _, look := range []struct {
			name, scheme string
			width        int64
		}{{"light", "light", 1280}, {"dark", "dark", 1280}, {"narrow", "light", 390}} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
			})
			require.NoError(b, err)
			b.do(chromedp.EmulateViewport(look.width, 900))
			b.photograph(view + "-" + look.name)
			backgrounds[look.scheme] = evaluate[string](b, "getComputedStyle(document.body).backgroundColor")
		}
	}
	assert.NotEqual(b, backgrounds["light"], backgrounds["dark"])
}

func (s *site) slowAndFailedCalls(b tab) {
	defer s.intercept.Store(nil)
	held, abandoned := make(chan struct{}), make(chan struct{})
	s.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		s.intercept.Store(nil)
		_, _ = io.Copy(io.Discard, r.Body)
		close(held)
		<-r.Context().Done()
		close(abandoned)
		return true
	}))
	require.NoError(b, chromedp.Do(b.ctx, script("location.hash = '#/activity?status=failed'")))
	b.await(held)
	assert.Equal(b, "Loading…", b.text("[role=status]"))
	b.visit("#/activity?status=blocked")
	b.await(abandoned)
	assert.Equal(b, []string{"blocked"}, slices.Compact(b.texts(".events .badge")))

	s.intercept.Store(new(func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, "<h1>Bad gateway</h1>", http.StatusBadGateway)
		return true
	}))
	b.visit("#/activity")
	assert.Contains(b, b.text("[role=alert]"), "status 502")
	b.photograph("error")
	s.intercept.Store(nil)
	b.click("[role=alert] button")
	assert.Len(b, b.texts(".events tbody tr"), 50)
}

func untidyCalls(b tab, folder string) {
	at := schema.MillisOf(time.Now().Add(-time.Hour))
	start := func(after schema.Millis, tool, id string) writer.Event {
		return writer.Event{Action: schema.ToolStarted, RunID: "r", OccurredAt: at + after, ToolName: tool, ToolCallID: id}
	}
	finish := func(after schema.Millis, tool, id string, stated *int64) writer.Event {
		event := start(after, tool, id)
		event.Action, event.Status, event.DurationMs = schema.ToolFinished, schema.Succeeded, stated
		return event
	}
	w, err := writer.Open(b.Context(), writer.Config{Store: folder})
	require.NoError(b, err)
	result, err := w.Append(b.Context(),
		start(0, "stated", "a"), finish(100, "stated", "a", new(int64(70))),
		start(200, "idless", "b"), finish(230, "", "", nil),
		finish(295, "early", "c", nil), start(300, "early", "c"),
		start(400, "cut", "d"))
	require.NoError(b, err)
	require.Empty(b, result.Rejected)
	require.NoError(b, w.Close(b.Context()))

	b.visit("#/run?runId=r")
	assert.Equal(b, []string{"Toolstated", "Toolidless", "Toolearly", "Toolcut"}, b.texts(".timeline td.what"))
	assert.Equal(b, []string{"succeeded", "succeeded", "succeeded", "unfinished"}, b.texts(".timeline .badge"))
	assert.Equal(b, []string{"70 ms", "30 ms", "0 ms"}, b.texts(".timeline td.number")[:3])
}

func collidingRuns(b tab, folder string) {
	w, err := writer.Open(b.Context(), writer.Config{Store: folder})
	require.NoError(b, err)
	tools := []string{"read", "exec", "browser"}
	for i, origin := range []string{"", "team-a", "team-b"} {
		result, err := w.AppendFrom(b.Context(), origin, writer.Event{Action: schema.ToolStarted, RunID: "run-1", ToolName: tools[i]})
		require.NoError(b, err)
		require.Empty(b, result.Rejected)
	}
	require.NoError(b, w.Close(b.Context()))

	for i, tool := range tools {
		b.visit("#/run?runId=run-1")
		assert.Equal(b, []string{"No origin", "team-a", "team-b"}, b.texts(".origins a"))
		b.photograph("origins")
		b.click(".origins a:nth-child(" + strconv.Itoa(i+1) + ")")
		assert.Equal(b, []string{"Tool" + tool}, b.texts(".timeline td.what"))
		assert.Contains(b, b.text("[aria-label=Identity]"), "no retained identity")
	}
	b.visit("#/activity")
	b.click(".events td.run a")
	assert.Equal(b, []string{"Toolbrowser"}, b.texts(".timeline td.what"))

	token, err := wire.SignToken(readToken, wire.ScopeRead, []string{"team-a"}, time.Time{})
	require.NoError(b, err)
	b.visit("#token=" + token)
	b.visit("#/activity")
	assert.Equal(b, []string{"team-a"}, b.texts(".events td.origin"))
	b.visit("#/run?runId=run-1")
	assert.Equal(b, []string{"Toolexec"}, b.texts(".timeline td.what"))
}

func hostileIDs(b tab, folder string) {
	assert.Contains(b, b.text(".notice"), "Nothing was recorded in this range")
	b.click(".notice a")
	assert.Contains(b, b.text(".notice"), "This ledger is empty")

	const markup = `<img src=x onerror="document.title='taken'">&#token=x`
	hostile := markup + "\u202e" + strings.Repeat("W", 3000)
	shown := strings.ReplaceAll(hostile, "\u202e", `\u{202e}`)
	w, err := writer.Open(b.Context(), writer.Config{Store: folder, Origin: markup, Messages: writer.MessagesAll})
	require.NoError(b, err)
	result, err := w.Append(b.Context(),
		writer.Event{Action: schema.ToolFinished, Status: schema.Failed, AgentID: hostile, RunID: hostile, ToolName: "__proto__"},
		writer.Event{Action: schema.OutboundFinished, Status: schema.Succeeded, Channel: hostile, RunID: hostile},
		writer.Event{Action: schema.RunFinished, Status: schema.Failed, AgentID: hostile, RunID: hostile, SessionKey: hostile})
	require.NoError(b, err)
	require.Empty(b, result.Rejected)
	require.NoError(b, w.Close(b.Context()))

	b.do(chromedp.EmulateViewport(390, 900))
	b.visit("#/overview")
	for _, step := range []struct{ view, link string }{{"overview", "[aria-label=Agents] .ident"}, {"activity", ".events td.run a"}, {"run", ".facts .ident"}} {
		assert.Equal(b, shown, b.texts(step.link)[0])
		assert.Empty(b, b.texts("main img"))
		assert.NotContains(b, b.text("main"), "\u202e")
		b.photograph("hostile-" + step.view)
		b.click(step.link)
	}
	query, err := url.ParseQuery(strings.TrimPrefix(b.address(), "#/activity?"))
	require.NoError(b, err)
	assert.Equal(b, url.Values{"agentId": {hostile}, "origin": {markup}}, query)
}
