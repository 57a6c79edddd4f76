package transport_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

func TestPrintingAConfigOrAClientShowsNoCredential(t *testing.T) {
	r := setup(t, created)
	verifier := doorloom.VerifierConfig{Secrets: []string{apiKey}}
	for _, v := range []any{
		r.cfg, &r.cfg, []doolae.Config{r.cfg}, struct{ Config doolae.Config }{r.cfg},
		doorloom.Config{APIKey: apiKey}, birp.Config{APIKey: apiKey}, verifier, &verifier,
		r.doolae(), *r.doolae(), r.doolae().Bills, r.doorloom(), r.doorloom().Bookings, r.birp(), *r.birp(),
	} {
		encoded, err := json.Marshal(v)
		require.NoError(t, err)
		assert.NotContains(t, stub.Printed(v)+string(encoded), apiKey, "%T", v)
	}
	assert.Contains(t, stub.Printed(r.cfg), "BaseURL:"+r.URL)
}

func TestErrorsAndLogsShowNoCredentialOrGuest(t *testing.T) {
	private := []string{apiKey, "สมชาย ใจดี", "1103700012345", "0812345678", "1990-05-17"}
	tenant := map[string]any{"guest": map[string][]string{"names": {private[1]}}, "national_id": private[2]}
	echo := apiKey + " " + private[1] + " " + private[2] + " " + private[3]
	for name, reply := range map[string]http.HandlerFunc{
		"refusal":       stub.Reply(400, `{"code":"bad","message":"refused: `+echo+`"}`, "X-Echo", apiKey),
		"outage":        stub.Reply(503, echo),
		"dropped":       stub.Drop,
		"wrong kind":    stub.Reply(200, `{"age":"`+echo+`"}`),
		"too large":     stub.Reply(200, `{"age":`+private[2]+`}`),
		"not a time":    stub.Reply(200, `{"born":"`+private[4]+`"}`),
		"not JSON":      stub.Reply(200, echo),
		"not even HTTP": stub.Raw(apiKey + "\r\n\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			r := setup(t, reply)
			var logged bytes.Buffer
			r.cfg.Logger = slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug - 4}))
			var into struct {
				Age  int8
				Born time.Time
			}
			err := r.doolae().Do(t.Context(), "POST", "/v1/tenants?phone="+private[3], tenant, &into)
			require.Error(t, err)
			assert.Contains(t, logged.String(), "path=/v1/tenants ")
			for _, text := range private {
				assert.NotContains(t, stub.Printed(err)+logged.String(), text)
			}
			e := apiError(t, err)
			assert.NotContains(t, e.Message+string(e.Body)+stub.Printed(e.Header), apiKey)
		})
	}
}

func TestErrorOfACallersTransportLosesTheCredential(t *testing.T) {
	r := setup(t, created)
	r.cfg.HTTPClient = &http.Client{Transport: stub.RoundTripper(func(req *http.Request) (*http.Response, error) {
		return nil, errors.New("proxy refused " + req.Header.Get("Authorization"))
	})}
	require.ErrorContains(t, r.read(), "proxy refused Bearer [hidden]")
}

func TestRetriesAreLoggedAtInfo(t *testing.T) {
	r := setup(t, stub.Reply(503, "", "Retry-After", "3"), created)
	var logged bytes.Buffer
	r.cfg.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	require.NoError(t, r.keyedWrite())
	assert.Regexp(t, `^\S+ level=INFO msg="retrying request" method=POST path=/v1/notifications attempt=1 status=503 wait=[345][.\d]*s\n$`, logged.String())
}

// A logger made at start-up keeps the real stderr, so only another process can listen.
func TestNothingIsLoggedByDefault(t *testing.T) {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestGivingUpKeepsTheLastReply$", "-test.v") //nolint:gosec // It is this test binary.
	var stderr bytes.Buffer
	child.Stderr = &stderr
	stdout, err := child.Output()
	require.NoError(t, err)
	assert.Contains(t, string(stdout), "--- PASS: TestGivingUpKeepsTheLastReply")
	assert.NotContains(t, string(stdout)+stderr.String(), "/v1/notifications")
}
