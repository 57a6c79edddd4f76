package doorloom

import (
	"fmt"
	"net/http"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// UnavailableError is a booking refused with 409 UNAVAILABLE. Its nights have
// no sequence: show them, but do not store them. What the reply lacks is zero.
type UnavailableError struct {
	Property PropertyRef
	Window   Window
	Dates    []NightAvailability
}

// Error says that the stay cannot be had.
func (e *UnavailableError) Error() string { return "a night of the stay is not available" }

func (e *UnavailableError) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "property":
			e.Property.read(r)
		case "window":
			e.Window.read(r)
		case "dates":
			e.Dates = wire.List(r, 0, (*NightAvailability).read)
		}
	}
}

// RevisionError is an update refused with 412, because the booking is no
// longer at the revision given. If the error also matches [ErrOutcomeUnknown],
// the update's own first attempt may be what changed it: read the booking.
type RevisionError struct {
	// CurrentRevision is 0 if the reply lacks it.
	CurrentRevision int64
}

// Error names the current revision.
func (e *RevisionError) Error() string {
	return fmt.Sprintf("the booking is at revision %d", e.CurrentRevision)
}

// ExistsError is a property refused because its external id is taken.
type ExistsError struct {
	// ExistingID is the id of the property that has it, or 0 if the reply lacks it.
	ExistingID int64
}

// Error names the existing property.
func (e *ExistsError) Error() string {
	return fmt.Sprintf("property %d has this external id", e.ExistingID)
}

// classify proves nothing of a key, since a refusal that follows a lost reply
// may be the doing of the lost request.
func (w Wire) classify(reply transport.Reply) transport.Verdict {
	if w.RewriteFailure != nil {
		reply.Body = w.RewriteFailure(reply.Body)
	}
	failure := transport.ReadFailure(reply.Body)
	v := transport.Verdict{Code: failure.Code, Message: failure.Message}
	switch {
	case failure.Code == "UNAVAILABLE":
		var e UnavailableError
		_ = wire.Salvage(wire.Lookup(failure.Raw, "errors", "availability"), e.read) // The details are optional.
		v.Err = &e
	case reply.Status == http.StatusPreconditionFailed:
		v.Err = &RevisionError{detail(failure, "current_revision")}
	case failure.Code == existsCode:
		v.Err = &ExistsError{detail(failure, "doorloom_id")}
	case failure.Code == "" && reply.Status == http.StatusConflict:
		v.Err = fmt.Errorf("%w: assumed a code in it (see Wire.RewriteFailure)", ErrUnexpectedReply)
	}
	return v
}

const existsCode = "PROPERTY_EXTERNAL_ID_EXISTS"

func detail(failure transport.Failure, name string) int64 {
	var n Opt[int64]
	wire.Find(failure.Raw, &n, "errors", name)
	return n.Or(0)
}
