package kit

import (
	"fmt"
	"net/http"
	"time"
)

// Verifier returns nil only if the vendor signed this raw body of a webhook. It must be
// safe for concurrent use. A vendor's NewVerifier makes one.
type Verifier func(header http.Header, body []byte) error

// VerifierConfig configures a vendor's NewVerifier. Printing it hides the secrets.
type VerifierConfig struct {
	// Secrets are all accepted, so that one can be rotated. At least one is required.
	Secrets []string `json:"-"`
	// Header names the signature header. The default is the vendor's:
	// X-Doorloom-Signature or BIRP-Signature.
	Header string
	// Tolerance is how far the signed time may be from now, either way. The default is 5 minutes.
	Tolerance time.Duration
	// Clock defaults to the real one.
	Clock Clock
}

// Format prints c without its secrets.
func (c VerifierConfig) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{Secrets:[%d hidden] Header:%s Tolerance:%s}", len(c.Secrets), c.Header, c.Tolerance)
}
