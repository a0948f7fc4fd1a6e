package objstore_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/retry"
)

// pipes is a network in memory, which lets the fake clock run.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return new(net.TCPAddr) }

// fault answers a request in place of s3, or passes it on.
type fault func(w http.ResponseWriter, r *http.Request, s3 http.Handler)

// faultyS3 is a bucket on a fake clock.
type faultyS3 struct {
	objstore.Store
	fault atomic.Pointer[fault]
}

func (f *faultyS3) always(do fault) { f.fault.Store(&do) }

// first applies a fault to the next n requests that have this method.
func (f *faultyS3) first(n int64, method string, do fault) {
	var seen atomic.Int64
	f.always(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		if r.Method == method && seen.Add(1) <= n {
			do(w, r, s3)
		} else {
			s3.ServeHTTP(w, r)
		}
	})
}

// withFaults runs a test with the AWS variables of storetest, as changed by pairs of names and values.
func withFaults(t *testing.T, test func(t *testing.T, store *faultyS3), variables ...string) {
	storetest.UseEndpoint(t, "http://127.0.0.1")
	for i := 0; i < len(variables); i += 2 {
		t.Setenv(variables[i], variables[i+1])
	}
	synctest.Test(t, func(t *testing.T) {
		store, s3, network := &faultyS3{Store: open(t, storetest.Location)}, storetest.FakeS3Handler(t), make(pipes)
		store.first(0, "", nil)
		objstore.DialWith(store.Store, func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			network <- far
			return near, nil
		})
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*store.fault.Load())(w, r, s3) })}
		go server.Serve(network) //nolint:errcheck // it ends with Close
		defer server.Close()
		test(t, store)
		time.Sleep(time.Hour) // for handlers that are still asleep
	})
}

func stall(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func refusal(status int, code string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, status, code) }
}

// sending carries out a request, and leaves the body of its answer to send.
func sending(send func(w io.Writer, r *http.Request, body []byte)) fault {
	return func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
		answer := httptest.NewRecorder()
		s3.ServeHTTP(answer, r)
		maps.Copy(w.Header(), answer.Header())
		w.Header().Set("Content-Length", fmt.Sprint(answer.Body.Len()))
		w.WriteHeader(answer.Code)
		send(flushing{w}, r, answer.Body.Bytes())
	}
}

type flushing struct{ http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	defer f.ResponseWriter.(http.Flusher).Flush()
	return f.ResponseWriter.Write(p)
}

// copySlowly copies so many bytes a second.
func copySlowly(w io.Writer, r io.Reader, rate int64) {
	for err := error(nil); err == nil; time.Sleep(time.Second) {
		_, err = io.CopyN(w, r, rate)
	}
}

func TestS3RepeatsAFailedRequest(t *testing.T) {
	for name, c := range map[string]struct {
		fault  fault
		within time.Duration
	}{
		"stalled":       {stall, 3 * time.Second},
		"slow down":     {refusal(503, "SlowDown"), time.Second / 10},
		"proxy failure": {refusal(502, ""), time.Second / 10},
		"overlapping":   {refusal(409, "ConditionalRequestConflict"), time.Second / 10},
		"expired token": {refusal(400, "ExpiredToken"), time.Second / 10},
		"answer lost": {func(_ http.ResponseWriter, r *http.Request, s3 http.Handler) {
			s3.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}, time.Second / 10},
		"body cut": {sending(func(w io.Writer, _ *http.Request, body []byte) { _, _ = w.Write(body[:len(body)/2]) }), time.Second / 10},
		"body stalled": {sending(func(w io.Writer, r *http.Request, body []byte) {
			if _, _ = w.Write(body[:len(body)/2]); len(body) > 0 {
				<-r.Context().Done()
			}
		}), 3 * time.Second},
		"body trickling": {sending(func(w io.Writer, _ *http.Request, body []byte) { copySlowly(w, bytes.NewReader(body), 1) }), 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withFaults(t, func(t *testing.T, store *faultyS3) {
				ctx, content := t.Context(), bytes.Repeat([]byte("row "), 1000)
				failOnce := func(method string, call func()) {
					started := time.Now()
					store.first(1, method, c.fault)
					call()
					assert.Less(t, time.Since(started), c.within, method)
				}
				failOnce("PUT", func() { assert.Contains(t, []error{nil, objstore.ErrExists}, store.Create(ctx, "key", []byte("old"))) })
				failOnce("PUT", func() { require.NoError(t, store.Swap(ctx, "key", []byte("old"), content)) })
				failOnce("GET", func() {
					data, err := store.Get(ctx, "key")
					require.NoError(t, err)
					assert.Equal(t, content, data)
				})
				failOnce("GET", func() {
					objects, err := store.List(ctx, "", "", 0)
					require.NoError(t, err)
					assert.Len(t, objects, 1)
				})
				failOnce("DELETE", func() { require.NoError(t, store.Delete(ctx, "key")) })
			})
		})
	}
}

func TestS3GivesUpOnASilentStore(t *testing.T) {
	withFaults(t, func(t *testing.T, store *faultyS3) {
		store.always(stall)
		started := time.Now()
		_, err := store.Get(t.Context(), "key")
		require.ErrorIs(t, err, objstore.ErrNoAnswer)
		assert.False(t, retry.IsPermanent(err))
		assert.InDelta(t, 11, time.Since(started).Seconds(), 0.2)

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		started = time.Now()
		require.ErrorIs(t, store.Create(ctx, "key", []byte("x")), context.Canceled)
		assert.Equal(t, time.Second, time.Since(started))
	})
}

func TestS3WorksOnASlowLink(t *testing.T) {
	const rate = 50 << 10
	content := bytes.Repeat([]byte("0123456789abcdef"), 3<<20/16)
	for name, link := range map[string]fault{
		"steady": func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
			var body bytes.Buffer
			copySlowly(&body, r.Body, rate)
			r.Body = io.NopCloser(&body)
			sending(func(w io.Writer, _ *http.Request, body []byte) { copySlowly(w, bytes.NewReader(body), rate) })(w, r, s3)
		},
		"behind a buffer": func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			if time.Sleep(time.Duration(len(body)/rate) * time.Second); r.Context().Err() == nil {
				s3.ServeHTTP(w, r)
			}
		},
		"crowded": sending(func(w io.Writer, _ *http.Request, body []byte) {
			_, _ = w.Write(body[:len(body)/2])
			time.Sleep(10 * time.Second)
			_, _ = w.Write(body[len(body)/2:])
		}),
	} {
		t.Run(name, func(t *testing.T) {
			withFaults(t, func(t *testing.T, store *faultyS3) {
				store.always(link)
				require.NoError(t, store.Create(t.Context(), "key", content))
				data, err := store.Get(t.Context(), "key")
				require.NoError(t, err)
				assert.True(t, bytes.Equal(content, data))
			})
		})
	}
}

func TestS3KeepsRepeatingWhenManyRequestsFail(t *testing.T) {
	withFaults(t, func(t *testing.T, store *faultyS3) {
		store.first(300, "DELETE", refusal(503, "SlowDown")) // the SDK's own retries stop after a hundred
		var callers sync.WaitGroup
		for range 300 {
			callers.Go(func() { assert.NoError(t, store.Delete(t.Context(), "key")) })
		}
		callers.Wait()
	})
}

func TestS3TakesItsTimeFromTheStore(t *testing.T) {
	withFaults(t, func(t *testing.T, store *faultyS3) {
		assert.Zero(t, store.Time())
		const ahead = 365 * 24 * time.Hour
		store.always(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			now := time.Now().Add(ahead)
			w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
			if signed, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date")); err != nil || now.Sub(signed).Abs() > 15*time.Minute {
				refuse(w, 403, "RequestTimeTooSkewed")
			}
		})
		require.NoError(t, store.Delete(t.Context(), "key"))
		time.Sleep(time.Hour)
		assert.WithinDuration(t, time.Now().Add(ahead), store.Time(), time.Second)
	})
}

func TestS3RenewsAnExpiredToken(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials")
	issue := func(token string) {
		require.NoError(t, os.WriteFile(file, []byte("[default]\naws_access_key_id=a\naws_secret_access_key=b\naws_session_token="+token), 0o600))
	}
	issue("old")
	withFaults(t, func(t *testing.T, store *faultyS3) {
		store.always(func(w http.ResponseWriter, r *http.Request, s3 http.Handler) {
			if r.Header.Get("X-Amz-Security-Token") == "new" {
				s3.ServeHTTP(w, r)
			} else {
				refuse(w, 400, "ExpiredToken")
			}
		})
		err := store.Delete(t.Context(), "key")
		require.ErrorContains(t, err, "have expired")
		assert.False(t, retry.IsPermanent(err))
		issue("new")
		time.Sleep(time.Second)
		require.NoError(t, store.Delete(t.Context(), "key"))
	}, "AWS_ACCESS_KEY_ID", "", "AWS_SECRET_ACCESS_KEY", "", "AWS_SHARED_CREDENTIALS_FILE", file)
}

func TestS3KeepsTheCauseOfARefusal(t *testing.T) {
	for _, c := range []struct {
		status        int
		code, message string
		denied        bool
	}{
		{403, "AccessDenied", "gateway is not authorized to perform: kms:GenerateDataKey", true},
		{400, "KMS.DisabledException", "key/1 is disabled", false},
		{400, "SomeLaterCode", "a new reason", false},
	} {
		withFaults(t, func(t *testing.T, store *faultyS3) {
			store.first(1, "PUT", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.WriteHeader(c.status)
				fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", c.code, c.message)
			})
			err := store.Create(t.Context(), "key", nil)
			require.ErrorContains(t, err, c.code+": "+c.message)
			assert.NotContains(t, err.Error(), "s3:ListBucket")
			assert.Equal(t, c.denied, retry.IsPermanent(err))
		})
	}
}

func TestS3KeepsTheCauseOfMissingCredentials(t *testing.T) {
	home := t.TempDir()
	for profile, cause := range map[string]string{
		"": "no AWS credentials were found",
		"sso_session=work\nsso_account_id=1\nsso_role_name=r\n[sso-session work]\nsso_region=us-east-1\nsso_start_url=http://127.0.0.1": "SSO token",
		"credential_process=echo hunter2": "output is not valid JSON",
		"credential_process=false":        "credential_process: exit status 1",
		"role_arn=arn:aws:iam::123456789012:role/r\nsource_profile=base\n[profile base]\naws_access_key_id=a\naws_secret_access_key=b": "AssumeRole",
	} {
		location := storetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
		}))
		file := filepath.Join(home, "config")
		require.NoError(t, os.WriteFile(file, []byte("[default]\n"+profile), 0o600))
		for name, value := range map[string]string{"HOME": home, "AWS_CONFIG_FILE": file, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""} {
			t.Setenv(name, value)
		}
		_, err := open(t, location).Get(t.Context(), "key")
		require.ErrorContains(t, err, cause)
		assert.NotRegexp(t, "hunter2|ListBucket|"+home, err.Error())
		assert.False(t, retry.IsPermanent(err))
	}
}

func TestS3UsesHTTP1OverTLS(t *testing.T) {
	s3 := storetest.FakeS3Handler(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "HTTP/1.1", r.Proto)
		s3.ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	defer server.Close()
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	storetest.UseEndpoint(t, server.URL)
	t.Setenv("AWS_CA_BUNDLE", bundle)
	require.NoError(t, open(t, storetest.Location).Create(t.Context(), "key", []byte("x")))
}
