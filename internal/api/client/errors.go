package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/auditlake/auditlake/internal/api/wire"
)

// errorOf returns what a failed attempt means. The text may come from the endpoint, and may go to a terminal.
func (c *Client) errorOf(err error) *wire.Error {
	failure, answered := errors.AsType[*wire.Error](err)
	if !answered {
		if request, ok := errors.AsType[*url.Error](err); ok {
			err = request.Err
		}
		failure = wire.Unavailable(fmt.Sprintf("cannot reach %s: %v", c.host, err))
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		network, _ := errors.AsType[*net.OpError](err)
		givesUp := c.impatient && network != nil && network.Op == "dial"
		failure.Retryable = !untrusted && !givesUp && !errors.Is(err, http.ErrSchemeMismatch)
	}
	failure.Message = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, failure.Message)
	return failure
}

// statusError describes an HTTP answer that is no frame: from Lambda, a proxy or some other server.
func statusError(host string, status int) *wire.Error {
	message := fmt.Sprintf("%s answered HTTP %d %s", host, status, http.StatusText(status))
	switch {
	case status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return wire.Unavailable(message)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return &wire.Error{Code: wire.CodeForbidden, Message: message}
	default:
		return wire.Invalid(message + " and no response frame; check the URL")
	}
}

func payloadOf(response *wire.Response) ([]byte, error) {
	switch {
	case response.Error != nil:
		return nil, response.Error
	case !response.OK || len(response.Payload) == 0:
		return nil, &wire.Error{Code: wire.CodeUnavailable, Message: "the endpoint's answer has neither a payload nor an error"}
	}
	return response.Payload, nil
}

// requestFrame refuses here what a server would refuse by closing the connection, which looks worth a retry.
func requestFrame(id, method string, params []byte) ([]byte, error) {
	frame := wire.AppendRequest(nil, id, method, params)
	if len(frame) > wire.MaxFrameBytes {
		return nil, wire.TooLarge()
	}
	return frame, nil
}
