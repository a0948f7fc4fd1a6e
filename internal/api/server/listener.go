package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/auditlake/auditlake/internal/telemetry"
)

// TLS names a certificate chain and its key, both PEM files. The zero value means no TLS.
type TLS struct{ CertFile, KeyFile string }

// Listener is a bound port. Connections wait there until [Listener.Serve] is called.
type Listener struct {
	tcp    *net.TCPListener
	tls    *tls.Config
	limits limits
}

// Listen binds an address such as 127.0.0.1:8080.
func Listen(address string, secure TLS) (*Listener, error) {
	listener := &Listener{limits: standardLimits()}
	if secure != (TLS{}) {
		if secure.CertFile == "" || secure.KeyFile == "" {
			return nil, errors.New("TLS needs both a certificate and its key")
		}
		certificate, err := tls.LoadX509KeyPair(secure.CertFile, secure.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("load the TLS certificate: %w", err)
		}
		listener.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	bound, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use: stop the program that has it, or choose another port with --listen", address)
	} else if err != nil {
		return nil, err
	}
	listener.tcp = bound.(*net.TCPListener)
	return listener, nil
}

// URL returns the http:// or https:// address, with the port that was bound.
func (l *Listener) URL() string {
	if l.tls != nil {
		return "https://" + l.tcp.Addr().String()
	}
	return "http://" + l.tcp.Addr().String()
}

// Close frees the port of a listener that will not serve.
func (l *Listener) Close() error { return l.tcp.Close() }

// Serve answers until ctx is cancelled. It then lets the calls in flight finish, closes the WebSockets and returns nil.
func (l *Listener) Serve(ctx context.Context, config Config) error {
	calls, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	capacity := newCapacity(l.limits)
	plain := routes(config, l.limits, capacity)
	gateway := &gateway{config: config, limits: l.limits, capacity: capacity, stopping: ctx, started: time.Now()}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if config.RPC != nil && r.URL.Path == "/" && strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
				gateway.ServeHTTP(w, r)
			} else {
				plain.ServeHTTP(w, r)
			}
		}),
		BaseContext:       func(net.Listener) context.Context { return calls },
		ConnContext:       withConn,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: l.limits.greeting,
		ReadTimeout:       l.limits.transfer,
		WriteTimeout:      l.limits.answer,
		IdleTimeout:       l.limits.idle,
		ErrorLog:          log.New(errorLog{config.quietLog("connection failed")}, "", 0),
	}
	defer server.Close()

	var listener net.Listener = limitedListener{l.tcp, semaphore.NewWeighted(l.limits.connections), config.quietLog("too many connections")}
	if l.tls != nil {
		listener = tls.NewListener(listener, l.tls)
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(calls, l.limits.grace)
	defer cancel()
	if server.Shutdown(grace) != nil || gateway.wait(grace) != nil {
		config.quietLog("stopped with requests unfinished").Warn("waited", l.limits.grace)
	}
	<-failed
	return nil
}

// errorLog takes the lines of net/http, which anyone can cause with a bad TLS handshake.
type errorLog struct{ *telemetry.QuietLog }

func (l errorLog) Write(text []byte) (int, error) {
	line, _, _ := strings.Cut(string(text), "\n")
	l.Warn("error", line[:min(len(line), 200)])
	return len(text), nil
}
