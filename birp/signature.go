package birp

import (
	"fmt"

	"github.com/oncekit/oncekit/internal/signature"
)

// Verifier is a func(header http.Header, body []byte) error that returns nil
// only if BIRP signed this raw body. It is safe for concurrent use.
type Verifier = signature.Verifier

// VerifierConfig configures [NewVerifier]. Printing it hides the secrets.
//
//	Secrets   []string      // at least one; any may match, so one can be rotated
//	Header    string        // BIRP-Signature
//	Tolerance time.Duration // 5 min: how far the signed time may be from now
//	Clock     Clock         // the real one
type VerifierConfig = signature.Config

// The ways in which a [Verifier] from [NewVerifier] refuses a body.
var (
	// ErrSignatureMissing is a header that is absent or not t=UNIX,v1=HEX.
	ErrSignatureMissing = signature.ErrMissing
	// ErrSignatureWrong is a signature that matches no secret.
	ErrSignatureWrong = signature.ErrWrong
	// ErrSignatureStale is a right signature whose time is outside the tolerance.
	ErrSignatureStale = signature.ErrStale
)

// NewVerifier returns a check of the HMAC-SHA256 signature on a webhook, which
// compares in constant time. It refuses an empty secret, and tries one that has
// white space at its ends both with and without it.
func NewVerifier(cfg VerifierConfig) (Verifier, error) {
	verify, err := signature.New(cfg, signatureHeader)
	if err != nil {
		return nil, fmt.Errorf("birp: %w", err)
	}
	return verify, nil
}
