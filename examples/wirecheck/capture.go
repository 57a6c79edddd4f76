package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/oncekit/oncekit/doorloom"
)

// capture is a webhook as it arrived.
type capture struct {
	header http.Header
	body   []byte
}

// captureFlags declares v's two flags, and returns what loads their files.
func captureFlags(flags *flag.FlagSet, v *vendor) func() error {
	headerFile := flags.String(v.name+"-headers", "", "`file` with the headers of a captured webhook")
	bodyFile := flags.String(v.name+"-body", "", "`file` with its raw body")
	return func() error {
		if *headerFile == "" && *bodyFile == "" {
			return nil
		} else if *headerFile == "" || *bodyFile == "" {
			return fmt.Errorf("give -%s-headers and -%[1]s-body together", v.name)
		}
		header, headerErr := os.ReadFile(*headerFile)
		body, bodyErr := os.ReadFile(*bodyFile)
		if err := errors.Join(headerErr, bodyErr); err != nil {
			return err
		}
		if v.webhook = (&capture{parseHeaders(string(header)), body}); len(v.webhook.header) == 0 {
			return fmt.Errorf(`the -%s-headers file has no line of the form "Name: value"`, v.name)
		}
		return nil
	}
}

var headerLine = regexp.MustCompile(`(?m)^\x{feff}?[<> \t]*([\w-]+)[ \t]*:(.*)$`)

// parseHeaders passes over any line that is not a header, such as a request line.
func parseHeaders(text string) http.Header {
	header := http.Header{}
	for _, match := range headerLine.FindAllStringSubmatch(text, -1) {
		header.Add(match[1], strings.TrimSpace(match[2]))
	}
	return header
}

// whyNoWebhook is the reason to give for an assumption that no webhook has judged.
func (v *vendor) whyNoWebhook() string {
	if v.webhook == nil {
		return "no webhook was given"
	}
	return "the webhook does not show it"
}

// checkSignature takes a vendor's NewVerifier. Both vendors share its types and errors.
func (v *vendor) checkSignature(name string, newVerifier func(doorloom.VerifierConfig) (doorloom.Verifier, error)) {
	place := v.assume("the signature is in "+name, "VerifierConfig.Header", v.whyNoWebhook())
	scheme := v.assume("the signature is t=UNIX,v1=HEX, an HMAC-SHA256 of UNIX.BODY",
		"Account.Verifier, if "+v.prefix+"WEBHOOK_SECRET is right and the body is raw", v.whyNoWebhook())
	if v.webhook == nil {
		return
	}
	present := v.webhook.header.Get(name) != ""
	place.judge(present, "")
	if strings.TrimSpace(v.secret) == "" {
		scheme.skip(v.prefix + "WEBHOOK_SECRET is not set")
		return
	}
	// Saving a body often adds a line end to it.
	bodies := [][]byte{v.webhook.body, bytes.TrimRight(v.webhook.body, "\r\n")}
	for other := range v.webhook.header {
		verify, err := newVerifier(doorloom.VerifierConfig{Secrets: []string{v.secret}, Header: other})
		if !v.usable(err) {
			return
		}
		for _, body := range bodies {
			if err := verify(v.webhook.header, body); err != nil && !errors.Is(err, doorloom.ErrSignatureStale) {
				continue
			}
			if !present {
				place.fail("it is in " + other)
			}
			if !present || strings.EqualFold(other, name) {
				scheme.hold("")
				return
			}
		}
	}
	if present {
		scheme.fail("")
	} else {
		place.fail("no other header verifies")
		place.override += ", or Account.Verifier"
	}
}
