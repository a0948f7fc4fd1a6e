package objstore

import (
	"context"
	"net"
	"net/http"
)

// DialWith replaces a bucket's network, so that a test can run it on a fake clock.
func DialWith(store Store, dial func(ctx context.Context, network, address string) (net.Conn, error)) {
	store.(*bucket).transport.client.Transport.(*http.Transport).DialContext = dial
}
