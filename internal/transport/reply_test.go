package transport_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/transport/stub"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

func TestHTML502IsAnAPIErrorWithItsStatus(t *testing.T) {
	err := setup(t, stub.Reply(502, "<h1>Bad Gateway</h1>")).read()
	require.EqualError(t, err, "GET /v1/rooms: 502 Bad Gateway (8 attempts)")
	assert.Equal(t, "<h1>Bad Gateway</h1>", string(apiError(t, err).Body))
	assert.NotErrorIs(t, err, kit.ErrUnexpectedReply)
}

func TestSuccessThatIsNotTheExpectedJSONIsAnError(t *testing.T) {
	for _, body := range []string{"", "<html>Log in</html>", "null", "[]", "{}", `{"data":null}`, `{"id":""}`, `{"id":1.5}`, `{"id":"a"} x`, `{"id":"a","id":"b"}`} {
		r := setup(t, stub.Reply(200, body))
		err := r.keyedWrite()
		require.ErrorIs(t, err, kit.ErrUnexpectedReply, body)
		assertOutcome(t, kit.ErrOutcomeUnknown, err)
		assert.Len(t, r.Requests(), 1)
	}
}

func TestDoTakesAnEmptyReplyOnlyWhenNothingIsDecoded(t *testing.T) {
	client := setup(t, stub.Reply(204, ""), stub.Reply(204, ""), stub.Reply(200, "<html>")).doolae()
	require.NoError(t, client.Do(t.Context(), "DELETE", "/v1/x", nil, nil))
	require.ErrorIs(t, client.Do(t.Context(), "GET", "/v1/x", nil, new(struct{})), kit.ErrUnexpectedReply)
	require.ErrorIs(t, client.Do(t.Context(), "DELETE", "/v1/x", nil, nil), kit.ErrUnexpectedReply)
}

func TestCutOffSuccessIsRetried(t *testing.T) {
	for name, rest := range map[string]string{
		"short of its length": "Content-Length: 99\r\n\r\n{\"id\":",
		"within a chunk":      "Transfer-Encoding: chunked\r\n\r\n20\r\n{\"id\":",
		"with no length":      "\r\n{\"id\":",
		"before its body":     "\r\n",
	} {
		r := setup(t, stub.Raw("HTTP/1.1 200 OK\r\n"+rest), created)
		require.NoError(t, r.keyedWrite(), name)
		assert.Len(t, r.Requests(), 2, name)
	}
}

func TestReplyMayBe16MiBAndNoMore(t *testing.T) {
	largest := `"` + strings.Repeat("a", 16<<20-2) + `"`
	require.NoError(t, setup(t, stub.Reply(200, largest)).read())
	for _, reply := range []http.HandlerFunc{
		stub.Reply(200, largest+" "),
		stub.Raw("HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n"),
	} {
		r := setup(t, reply)
		require.ErrorIs(t, r.read(), doolae.ErrTooLarge)
		assert.Len(t, r.Requests(), 1)
	}
}

func TestGzipBombIsRefusedAtTheReplyLimit(t *testing.T) {
	var member bytes.Buffer
	zip := gzip.NewWriter(&member)
	_, err := zip.Write(bytes.Repeat([]byte(" "), 1<<20))
	require.NoError(t, errors.Join(err, zip.Close()))
	r := setup(t, stub.Reply(200, strings.Repeat(member.String(), 2048), "Content-Encoding", "gzip")) // 2 GiB
	allocated := stub.Allocated(func() { err = r.read() })
	require.ErrorIs(t, err, doolae.ErrTooLarge)
	assert.Less(t, allocated, uint64(256<<20))
}

func TestNestedErrorReplyIsReadInBoundedMemory(t *testing.T) {
	body := strings.Repeat(`{"error":`, 1000) + `"` + strings.Repeat("a", 200_000) + `"` + strings.Repeat("}", 1000)
	r := setup(t, stub.Reply(400, body))
	var err error
	allocated := stub.Allocated(func() { err = r.read() })
	assert.Equal(t, 400, apiError(t, err).Status)
	assert.Less(t, allocated, uint64(32<<20))
}

func TestErrorReplyIsReadInEitherShape(t *testing.T) {
	for body, want := range map[string][2]string{
		`{"error":{"code":"c","message":"m"}}`:              {"c", "m"},
		"\ufeff { \"message\":\"ไม่พบ\", \"code\":\"c\" }":  {"c", "ไม่พบ"},
		`{"code":4001,"message":null,"error":null}`:         {"4001", ""},
		`{"code":"c","message":"m","error":{"trace":"t1"}}`: {"c", "m"},
		`{"code":["c"],"message":{"en":"m"}}`:               {"", ""},
	} {
		e := apiError(t, setup(t, stub.Reply(400, body)).read())
		assert.Equal(t, want, [2]string{e.Code, e.Message}, body)
	}
}

// FuzzErrorReply holds every vendor's reading of a refusal to encoding/json's.
func FuzzErrorReply(f *testing.F) {
	for _, body := range []string{
		"", "<html>", `{"error":{"code":"resource_exists","message":"a\nb","existing_id":7}}`,
		`{"code":"idempotency_key_reused"}`, `{"code":"PROPERTY_EXTERNAL_ID_EXISTS","errors":{"doorloom_id":"9"}}`,
		`{"code":"UNAVAILABLE","errors":{"availability":{"dates":[{"date":"2026-10-01"}]}}}`, `{"message":"` + apiKey + `"}`,
	} {
		f.Add(uint8(9), []byte(body))
	}
	server := stub.Serve(f, created)
	f.Fuzz(func(t *testing.T, offset uint8, body []byte) {
		status := 400 + int(offset)%200
		r := &rig{Server: server, t: t, clock: &waitLog{}}
		r.cfg = doolae.Config{APIKey: apiKey, BaseURL: r.URL, HTTPClient: &http.Client{
			Transport: stub.RoundTripper(func(*http.Request) (*http.Response, error) {
				header := http.Header{"Retry-After": {"3600"}}
				return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(body))}, nil
			}),
		}}
		for _, err := range []error{r.keyedWrite(), r.plainWrite(), r.doorloom().Sync(t.Context())} {
			e := apiError(t, err)
			require.Equal(t, status, e.Status)
			require.NotContains(t, err.Error()+e.Code+" "+e.Message+" "+string(e.Body), apiKey)
			require.False(t, strings.ContainsFunc(err.Error(), unicode.IsControl))
			require.Less(t, len(err.Error()), 2000)
			require.False(t, status >= 500 && errors.Is(err, kit.ErrNoWork))
			var members map[string]any
			if json.Unmarshal(body, &members) == nil && wire.Raw(body).IsValid() && members["error"] == nil {
				if code, ok := members["code"].(string); ok && !strings.Contains(code, apiKey) {
					require.Equal(t, code, e.Code)
				}
			}
		}
	})
}
