package fake

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// NewEventID returns an id that no other event of any server has.
func NewEventID() string { return "evt_" + rand.Text() }

// SignedWebhook returns a POST of body to "/", with "t=UNIX,v1=HEX" in the
// named header. HEX is the HMAC-SHA256 of "UNIX.BODY" under secret.
func SignedWebhook(header, secret string, at time.Time, body []byte) *http.Request {
	unix := strconv.FormatInt(at.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(unix + "."))
	mac.Write(body)

	r := &http.Request{
		Method:        http.MethodPost,
		URL:           &url.URL{Path: "/"},
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        http.Header{"Content-Type": {"application/json"}},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
	}
	r.Header.Set(header, "t="+unix+",v1="+hex.EncodeToString(mac.Sum(nil)))
	return r
}

// Sender posts webhooks over its own connections. It uses no proxy, follows no
// redirect and never resends. The zero value is ready to use.
type Sender struct {
	transport http.Transport
}

// Send posts r to target and returns the status of the answer.
func (s *Sender) Send(ctx context.Context, target string, r *http.Request) (int, error) {
	u, err := url.Parse(target)
	if err != nil {
		return 0, err
	}
	r = r.WithContext(ctx)
	r.URL = u
	response, err := s.transport.RoundTrip(r)
	if err != nil {
		return 0, err
	}
	// The status is the answer; the body is read only to keep the connection.
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	_ = response.Body.Close()
	return response.StatusCode, nil
}

// Close closes the sender's idle connections.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }

// DeliveryError returns nil if the results of Send mean that the event was
// accepted, and otherwise why it was not.
func DeliveryError(status int, err error) error {
	if err == nil && status/100 != 2 {
		return fmt.Errorf("the endpoint answered %d", status)
	}
	return err
}
