package doolae

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/oncekit/oncekit/internal/transport"
)

// DOOLAE's error codes, for [errors.Is].
var (
	// ErrInProgress is idempotency_in_progress. The client waits it out, so it
	// is returned only when the call's time ends first.
	ErrInProgress = errors.New("an earlier request with this key is still running")
	// ErrKeyReused is idempotency_key_reused. The earlier request may have done
	// its work, so a new key is safe only if that one failed with [ErrNoWork].
	ErrKeyReused = errors.New("this key belongs to a different request, which may have run")
	// ErrInvalidKey is invalid_idempotency_key, or the same refusal before sending.
	ErrInvalidKey = transport.ErrInvalidKey
	// ErrResourceExists is resource_exists: the room has a bill or reading for that month.
	ErrResourceExists = errors.New("the room already has one for that month")
	// ErrRoomOccupied is room_occupied.
	ErrRoomOccupied = errors.New("the room already has a tenant")
	// ErrRoomNumberTaken is room_number_taken.
	ErrRoomNumberTaken = errors.New("the property already has a room with that number")
	// ErrExists matches any of the last three: a natural key stopped a duplicate.
	ErrExists = errors.New("already exists")
)

// ExistsError is a write that a natural key refused.
type ExistsError struct {
	// ExistingID is empty unless the reply has it. DOOLAE promises it for meter
	// readings only.
	ExistingID string

	kind error
}

// Error says what exists.
func (e *ExistsError) Error() string {
	if e.kind == nil {
		return ErrExists.Error()
	}
	return e.kind.Error()
}

// Is matches [ErrExists] and the sentinel of the reply's code.
func (e *ExistsError) Is(target error) bool { return target == ErrExists || target == e.kind }

var naturalKeys = map[string]error{
	"resource_exists":   ErrResourceExists,
	"room_occupied":     ErrRoomOccupied,
	"room_number_taken": ErrRoomNumberTaken,
}

var errNoCode = fmt.Errorf("%w: assumed a code under error or at the top level (see Wire.Failure)", ErrUnexpectedReply)

func (w *Wire) classify(reply transport.Reply) transport.Verdict {
	failure := w.Failure(reply.Body)
	v := transport.Verdict{Code: failure.Code, Message: failure.Message}
	conflict := reply.Status == http.StatusConflict || reply.Status == http.StatusUnprocessableEntity
	switch {
	case reply.Status/100 != 4:
	case reply.Status == http.StatusTooManyRequests:
		if reply.Replayed {
			v.KeyState = transport.KeySpent
		}
	case failure.Code == "idempotency_in_progress":
		v.Err, v.KeyState = ErrInProgress, transport.KeyRunning
	case failure.Code == "idempotency_key_reused":
		v.Err, v.KeyState = ErrKeyReused, transport.KeyTaken
	case failure.Code == "invalid_idempotency_key":
		v.Err, v.KeyState = ErrInvalidKey, transport.KeyRefused
	case naturalKeys[failure.Code] != nil:
		v.Err, v.KeyState = &ExistsError{failure.ExistingID, naturalKeys[failure.Code]}, transport.KeyRefused
	case conflict && (failure.Code == "" || bytes.Contains(reply.Body, []byte(`"idempotency_`))):
		v.Err = errNoCode
	case reply.Replayed || (failure.Code != "" && reachedKey(reply.Status)):
		v.KeyState = transport.KeyRefused
	}
	return v
}

// reachedKey reports whether DOOLAE must have looked at the key before giving
// this status. Keys are scoped to an account, so authentication comes first.
func reachedKey(status int) bool {
	return status != http.StatusUnauthorized && status != http.StatusForbidden && status != http.StatusRequestTimeout
}
