//go:build integration

package web_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/api/web"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/settings"
)

const (
	readToken  = "read+token/for=the-page-and-its-teams"
	writeToken = "write-token-for-a-gateway"
)

// site is the real server over a ledger in a folder.
type site struct {
	url string
	// intercept, while set, sees each call first, and reports whether it has answered.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func serve(t *testing.T, folder string) *site {
	store, err := objstore.Open(t.Context(), folder)
	require.NoError(t, err)
	s := settings.New()
	reader := service.NewReader(s.Ledger(store), s)
	t.Cleanup(func() { assert.NoError(t, reader.Close()) })
	calls, err := rpc.NewHandler(rpc.Config{Methods: reader.Methods(), Tokens: rpc.Tokens{Read: []string{readToken}, Write: []string{writeToken}}})
	require.NoError(t, err)
	handler, served := server.NewHandler(server.Config{RPC: calls, Page: web.Handler()}), &site{}
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.URL.RawQuery+r.Referer(), "no state may reach a server's log")
		if intercept := served.intercept.Load(); intercept == nil || r.URL.Path != "/rpc" || !(*intercept)(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(listening.Close)
	served.url = listening.URL + "/"
	return served
}

func startBrowser(t *testing.T) context.Context {
	program, err := exec.LookPath("chromium")
	require.NoError(t, err)
	// Without a UserDataDir, chromedp makes a new one and removes it.
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(program), chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for flag := range strings.FieldsSeq("headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync") {
		options = append(options, chromedp.Flag(flag, true))
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(closeBrowser)
	require.NoError(t, chromedp.Do(browser))
	return browser
}

// tab is a reader at the page. Each of its actions waits until the page has settled.
type tab struct {
	*testing.T
	ctx context.Context
}

// openTab fails the test on any console message but the browser's own note of a refused call.
func openTab(browser context.Context, t *testing.T, address string) tab {
	ctx, closeTab := chromedp.NewContext(browser)
	require.NoError(t, chromedp.Do(ctx))
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	var watching sync.WaitGroup
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for message, err := range messages {
			refusedCall := message.Source == "network" && strings.HasSuffix(message.URL, "/rpc")
			if err == nil && message.Type != "debug" && !refusedCall {
				t.Errorf("console: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		stop()
		watching.Wait()
		closeTab()
	})
	_, err := chromedp.Call(ctx, emulation.SetScrollbarsHidden, emulation.SetScrollbarsHiddenParams{Hidden: true})
	require.NoError(t, err)
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(address))
	return b
}

func evaluate[T any](b tab, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	require.NoError(b, err, expression)
	return value
}

// settled outlasts a frame first, by when a change of address has been handled.
const settled = `new Promise(done => {
	const check = () => requestAnimationFrame(() => setTimeout(document.querySelector('h1') && !document.querySelector('.loading') ? () => done(true) : check));
	requestAnimationFrame(check);
})`

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	require.NoError(b, chromedp.Do(b.ctx, actions...))
	evaluate[bool](b, settled)
}

func (b tab) await(event <-chan struct{}) {
	b.Helper()
	select {
	case <-event:
	case <-b.ctx.Done():
		b.Fatal("the server saw no such thing in time")
	}
}

func script(source string) chromedp.Action[chromedp.Void] {
	return chromedp.Evaluate[chromedp.Void](source)
}

func (b tab) visit(fragment string) { b.do(script("location.hash = " + strconv.Quote(fragment))) }

func (b tab) click(selector string) {
	b.Helper()
	require.NotEmpty(b, b.texts(selector), "nothing to click at %s", selector)
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b tab) enter(selector, text string) { b.do(chromedp.SendKeys(chromedp.CSS(selector), text+"\r")) }

func (b tab) texts(selector string) []string {
	b.Helper()
	return evaluate[[]string](b, "[...document.querySelectorAll("+strconv.Quote(selector)+")].map(element => element.textContent)")
}

func (b tab) text(selector string) string { return strings.Join(b.texts(selector), "\n") }

func (b tab) address() string { return evaluate[string](b, "location.hash") }

// photograph checks that nothing sticks out of the window. With -artifacts, go test keeps the picture.
func (b tab) photograph(name string) {
	b.Helper()
	assert.Zero(b, evaluate[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"), "%s is too wide", name)
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(filepath.Join(b.ArtifactDir(), name+".png"), picture, 0o600))
}
