// Package signature checks webhook signatures of the form t=UNIX,v1=HEX, where
// HEX is the HMAC-SHA256 of "UNIX.BODY".
package signature

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

const (
	defaultTolerance = 5 * time.Minute
	maxHeaderLength  = 4096
)

// The ways in which a signature fails.
var (
	ErrMissing = errors.New("no usable signature")
	ErrWrong   = errors.New("signature matches no secret (for another scheme, see Account.Verifier)")
	ErrStale   = errors.New("signature is right, but its time is outside the tolerance")
)

type (
	// Config configures a verifier.
	Config = kit.VerifierConfig
	// Verifier returns nil if body was signed by the vendor.
	Verifier = kit.Verifier
)

// New returns a Verifier that reads defaultHeader unless cfg names another.
func New(cfg Config, defaultHeader string) (Verifier, error) {
	if len(cfg.Secrets) == 0 {
		return nil, errors.New("a webhook secret is required")
	}
	if cfg.Tolerance < 0 {
		return nil, errors.New("the signature tolerance is negative")
	}
	// Keying an HMAC costs as much as signing a small event, so each key's are reused.
	var macs []*sync.Pool
	for i, secret := range cfg.Secrets {
		trimmed := strings.TrimSpace(secret)
		if trimmed == "" {
			return nil, fmt.Errorf("webhook secret %d is empty", i+1)
		}
		// A secret read from a file ends in a newline, but a space could be the vendor's own.
		for _, key := range slices.Compact([]string{trimmed, secret}) {
			macs = append(macs, &sync.Pool{New: func() any { return hmac.New(sha256.New, []byte(key)) }})
		}
	}
	name := http.CanonicalHeaderKey(cmp.Or(cfg.Header, defaultHeader))
	tolerance, clock := cmp.Or(cfg.Tolerance, defaultTolerance), timing.OrSystem(cfg.Clock)

	return func(header http.Header, body []byte) error {
		if len(body) > wire.MaxEventSize {
			return fmt.Errorf("body is %w: over %d bytes", wire.ErrTooLarge, wire.MaxEventSize)
		}
		stamp, sums := parse(strings.Join(header[name], ","), make([][]byte, 0, 2))
		seconds, err := strconv.ParseUint(stamp, 10, 40)
		if err != nil || len(sums) == 0 {
			return fmt.Errorf("%w: assumed %s: t=UNIX,v1=HEX (see VerifierConfig.Header and Account.Verifier)", ErrMissing, name)
		}
		for _, mac := range macs {
			if !matches(mac, stamp, body, sums) {
				continue
			}
			if clock.Now().Sub(time.Unix(int64(seconds), 0)).Abs() > tolerance {
				return ErrStale
			}
			return nil
		}
		return ErrWrong
	}, nil
}

// parse appends the header's signatures to sums. It returns no stamp if the header has two that differ.
func parse(header string, sums [][]byte) (stamp string, _ [][]byte) {
	if len(header) > maxHeaderLength {
		return "", nil
	}
	for part := range strings.SplitSeq(header, ",") {
		switch name, text, _ := strings.Cut(strings.TrimSpace(part), "="); name {
		case "t":
			if stamp != "" && stamp != text {
				return "", nil
			}
			stamp = text
		case "v1":
			if sum, err := hex.DecodeString(text); err == nil {
				sums = append(sums, sum)
			}
		}
	}
	return stamp, sums
}

func matches(macs *sync.Pool, stamp string, body []byte, sums [][]byte) bool {
	mac := macs.Get().(hash.Hash)
	defer macs.Put(mac)
	mac.Reset()
	scratch := append(append(make([]byte, 0, sha256.Size), stamp...), '.')
	mac.Write(scratch)
	mac.Write(body)
	want := mac.Sum(scratch[:0])
	for _, sum := range sums {
		if hmac.Equal(want, sum) {
			return true
		}
	}
	return false
}

// ForAccount returns own, or else the vendor's usual Verifier for secrets.
func ForAccount(own Verifier, secrets []string, clock kit.Clock, defaultHeader string) (Verifier, error) {
	switch {
	case own == nil:
		return New(Config{Secrets: secrets, Clock: clock}, defaultHeader)
	case len(secrets) > 0:
		return nil, errors.New("give Secrets or a Verifier, not both")
	}
	return own, nil
}
