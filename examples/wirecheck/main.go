// Wirecheck tells you within a minute whether what the SDK takes for true of
// the vendors' wire formats holds for your accounts. See docs/wire.md.
//
//	wirecheck [-doorloom-headers FILE -doorloom-body FILE] [-birp-headers FILE -birp-body FILE]
//
// It reads these variables, and sends nothing to a vendor that has no API key:
//
//	DOORLOOM_API_KEY  DOORLOOM_BASE_URL (optional)  DOORLOOM_WEBHOOK_SECRET
//	DOOLAE_API_KEY    DOOLAE_BASE_URL (optional)
//	BIRP_API_KEY      BIRP_BASE_URL                 BIRP_WEBHOOK_SECRET
//
// It sends only GET requests: Doorloom's /me, /events and /bookings/{id}, and
// BIRP's four lists and a record of each. No GET endpoint of DOOLAE is known, so
// DOOLAE is never called.
//
// The flags give a captured webhook, whose signature is checked whatever its
// age. The body file has the bytes as they arrived. The headers file has a
// "Name: value" on each line, in any case, with or without CRLF, a request line
// or curl's "> ". A captured BIRP deletion also shows how a deleted record reads.
//
// Each assumption gets one line: "holds" for what was sampled, "fails" with the
// setting that overrides it, or "not checked" with the reason. Fields that the
// SDK does not know are listed by name. No value, vendor's message or secret is
// printed, nor any key that might be data.
//
// The exit status is 1 if an assumption fails, and otherwise 2 if the input is
// unusable or a vendor gave no answer.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	exitFails      = 1
	exitIncomplete = 2

	// timeLimit bounds the whole run. Vendors are checked side by side.
	timeLimit = 45 * time.Second
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Getenv, http.DefaultTransport, os.Stdout))
}

// vendor is what the user gave for one vendor, and the report on it.
type vendor struct {
	*report
	prefix, baseURL, apiKey, secret string
	client                          *http.Client
	// webhook is nil if none was captured.
	webhook *capture
}

func run(ctx context.Context, args []string, getenv func(string) string, network http.RoundTripper, out io.Writer) int {
	newVendor := func(name string) *vendor {
		prefix := strings.ToUpper(name) + "_"
		v := &vendor{
			prefix: prefix, baseURL: getenv(prefix + "BASE_URL"), apiKey: getenv(prefix + "API_KEY"),
			secret: getenv(prefix + "WEBHOOK_SECRET"), client: &http.Client{Transport: readOnly{network}},
		}
		v.report = &report{name: name, secrets: []string{v.apiKey, v.secret}}
		return v
	}
	loom, lae, erp := newVendor("doorloom"), newVendor("doolae"), newVendor("birp")

	flags := flag.NewFlagSet("wirecheck", flag.ContinueOnError)
	flags.SetOutput(out)
	loadLoom, loadERP := captureFlags(flags, loom), captureFlags(flags, erp)
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return exitIncomplete
	}
	if flags.NArg() > 0 {
		flags.Usage()
		return exitIncomplete
	}
	if err := errors.Join(loadLoom(), loadERP()); err != nil {
		_, _ = fmt.Fprintln(out, err)
		return exitIncomplete
	}

	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	var checks sync.WaitGroup
	checks.Go(func() { checkDoorloom(ctx, loom) })
	checks.Go(func() { checkBIRP(ctx, erp) })
	checkDOOLAE(lae)
	checks.Wait()

	status := 0
	for _, v := range []*vendor{loom, lae, erp} {
		_, _ = io.WriteString(out, v.String())
		if v.failed() {
			status = exitFails
		} else if len(v.problems) > 0 && status == 0 {
			status = exitIncomplete
		}
	}
	return status
}
