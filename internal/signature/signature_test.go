package signature_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/signature"
	"github.com/oncekit/oncekit/kit/kittest"
)

const (
	now  = 1790000000
	body = `{"id":"1"}`
)

var clock = kittest.NewClock(time.Unix(now, 0))

func sum(secret, stamp, body string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(stamp + "." + body))
	return hex.EncodeToString(mac.Sum(nil))
}

func signed(secret string, at int64, body string) string {
	stamp := strconv.FormatInt(at, 10)
	return "t=" + stamp + ",v1=" + sum(secret, stamp, body)
}

// verifier returns a check of a body under the lines of its signature header.
func verifier(t testing.TB, tolerance time.Duration) func(body string, lines ...string) error {
	verify, err := doorloom.NewVerifier(doorloom.VerifierConfig{Secrets: []string{"old", "new"}, Clock: clock, Tolerance: tolerance})
	require.NoError(t, err)
	return func(body string, lines ...string) error {
		return verify(http.Header{"X-Doorloom-Signature": lines}, []byte(body))
	}
}

func TestSignatureIsAcceptedInEverySpelling(t *testing.T) {
	verify, right, wrong := verifier(t, 0), sum("new", "1790000000", body), sum("other", "1790000000", body)
	for name, lines := range map[string][]string{
		"first secret":  {signed("old", now, body)},
		"second secret": {signed("new", now, body)},
		"from openssl":  {"t=1790000000,v1=52322f2671a38f5d17cdc453b8a9e07ac9a433c1cf191a454a16061a25acc26b"},
		"repeated v1":   {"t=1790000000,v1=" + wrong + ",v1=zz,v1=" + right + ",v1=" + wrong},
		"spaces":        {" t=1790000000 ,\t v1=" + right + " "},
		"upper case":    {"t=1790000000,v1=" + strings.ToUpper(right)},
		"other order":   {"v0=abc,v1=" + right + ",t=1790000000,"},
		"two lines":     {"t=1790000000", "v1=" + right},
	} {
		require.NoError(t, verify(body, lines...), name)
	}
}

func TestBadSignatureIsRefusedWithItsCause(t *testing.T) {
	verify, right := verifier(t, 0), signed("new", now, body)
	for want, headers := range map[error][]string{
		doorloom.ErrSignatureMissing: {
			"", "t=1790000000", "t=1790000000,v1=xyz", right[13:], "t=1," + right, right + strings.Repeat(",", 4096),
			signed("new", -1, body), signed("new", 1<<62, body), strings.Replace(right, "v1", "v0", 1),
		},
		doorloom.ErrSignatureWrong: {
			signed("other", now, body), signed("", now, body), signed("other", 1, body), signed("new", now, body+"\n"),
			right[:len(right)-2], right + "00", "t=1790000000,v1=", "t=1790000001" + right[12:],
		},
		doorloom.ErrSignatureStale: {signed("new", 0, body), signed("new", 1<<39, body)},
	} {
		for _, header := range headers {
			require.ErrorIs(t, verify(body, header), want, header)
		}
	}
	require.ErrorIs(t, verify(body), doorloom.ErrSignatureMissing)
}

func TestToleranceHoldsForThePastAndTheFuture(t *testing.T) {
	for tolerance, seconds := range map[time.Duration]int64{0: 300, time.Hour: 3600} {
		verify := verifier(t, tolerance)
		for _, sign := range []int64{-1, 1} {
			require.NoError(t, verify(body, signed("new", now+sign*seconds, body)))
			require.ErrorIs(t, verify(body, signed("new", now+sign*(seconds+1), body)), doorloom.ErrSignatureStale)
		}
	}
}

func TestSignedBodyMayBe4MiBAndNoMore(t *testing.T) {
	verify, largest := verifier(t, 0), strings.Repeat(" ", 4<<20)
	require.NoError(t, verify(largest, signed("new", now, largest)))
	require.ErrorIs(t, verify(largest+" ", signed("new", now, largest+" ")), doorloom.ErrTooLarge)
}

func TestSpaceAroundASecretMayOrMayNotBePartOfIt(t *testing.T) {
	const padded = " new\r\n"
	verify, err := doorloom.NewVerifier(doorloom.VerifierConfig{Secrets: []string{padded}, Clock: clock})
	require.NoError(t, err)
	for secret, want := range map[string]error{"new": nil, padded: nil, "": doorloom.ErrSignatureWrong, "n": doorloom.ErrSignatureWrong} {
		assert.Equal(t, want, verify(http.Header{"X-Doorloom-Signature": {signed(secret, now, body)}}, []byte(body)), "%q", secret)
	}
}

func TestEmptySecretIsRefusedAtConstruction(t *testing.T) {
	for _, secrets := range [][]string{nil, {""}, {" \n"}, {"hush", ""}} {
		for _, construct := range []func(signature.Config) (signature.Verifier, error){doorloom.NewVerifier, birp.NewVerifier} {
			_, err := construct(signature.Config{Secrets: secrets})
			require.ErrorContains(t, err, "secret")
			assert.NotContains(t, err.Error(), "hush")
		}
	}
	_, err := birp.NewVerifier(birp.VerifierConfig{Secrets: []string{"hush"}, Tolerance: -1})
	require.ErrorContains(t, err, "negative")
}

func TestVerifierReadsOnlyItsOwnHeader(t *testing.T) {
	for configured, reads := range map[string]string{"": "Birp-Signature", "x-hook-sig": "X-Hook-Sig"} {
		verify, err := birp.NewVerifier(birp.VerifierConfig{Secrets: []string{"new"}, Clock: clock, Header: configured})
		require.NoError(t, err)
		for _, name := range []string{"Birp-Signature", "X-Hook-Sig", "X-Doorloom-Signature"} {
			assert.Equal(t, name == reads, verify(http.Header{name: {signed("new", now, body)}}, []byte(body)) == nil)
		}
	}
}

func TestVerifierIsSafeForConcurrentUse(t *testing.T) {
	verify := verifier(t, 0)
	var group errgroup.Group
	for i := range 200 {
		own := strings.Repeat("x", i*100)
		group.Go(func() error { return verify(own, signed("new", now, own)) })
	}
	require.NoError(t, group.Wait())
}

// FuzzHeader checks that only a header with a fresh time and its right sum
// passes, and that a right pair passes beside any other members.
func FuzzHeader(f *testing.F) {
	for _, header := range []string{
		"", "t=,v1=", "v1=00,,=", signed("new", now, body), signed("old", now+300, body), signed("old", now+301, body),
		strings.ReplaceAll(signed("new", now, body), ",", " , v1=ab, "), "t=01790000000,v1=" + sum("new", "01790000000", body),
	} {
		f.Add(header, body)
	}
	verify, stamps := verifier(f, 0), regexp.MustCompile(`t=(\d+)`)
	f.Fuzz(func(t *testing.T, header, body string) {
		if verify(body, header) == nil {
			genuine := false
			for _, match := range stamps.FindAllStringSubmatch(header, -1) {
				at, _ := strconv.ParseInt(match[1], 10, 64)
				for _, secret := range []string{"old", "new"} {
					genuine = genuine || max(at-now, now-at) <= 300 && strings.Contains(strings.ToLower(header), "v1="+sum(secret, match[1], body))
				}
			}
			require.True(t, genuine)
			require.ErrorIs(t, verify(body+" ", header), doorloom.ErrSignatureWrong)
		}
		if others := strings.ReplaceAll(header, "t", "x"); len(others) < 4000 {
			require.NoError(t, verify(body, others, signed("new", now, body)))
		}
	})
}
