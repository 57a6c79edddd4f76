package transport

import (
	"github.com/oncekit/oncekit/internal/wire"
)

// Failure is the commonest shape of an error reply.
type Failure struct {
	Code    string
	Message string
	// Raw is the object that held them.
	Raw []byte
}

// ReadFailure finds code and message under "error" or at the top level. What
// it cannot read stays empty: the status and the raw body still tell the story.
func ReadFailure(body []byte) Failure {
	outer, nested := readFailure(body)
	if inner, _ := readFailure(nested); inner.Raw != nil && (inner.Code != "" || outer.Code == "") {
		return inner
	}
	return outer
}

// readFailure reads one object, and also returns its member "error".
func readFailure(object []byte) (failure Failure, nested []byte) {
	if !wire.IsObject(wire.Trim(object)) {
		return Failure{}, nil
	}
	var code, message wire.ID
	wire.Find(object, &code, "code")
	wire.Find(object, &message, "message")
	return Failure{string(code), string(message), object}, wire.Lookup(object, "error")
}
