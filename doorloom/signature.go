package doorloom

import (
	"fmt"

	"github.com/oncekit/oncekit/internal/signature"
	"github.com/oncekit/oncekit/kit"
)

// Verifier checks a webhook's signature: see [kit.Verifier].
type Verifier = kit.Verifier

// VerifierConfig configures [NewVerifier]: see [kit.VerifierConfig].
type VerifierConfig = kit.VerifierConfig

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
		return nil, fmt.Errorf("doorloom: %w", err)
	}
	return verify, nil
}
