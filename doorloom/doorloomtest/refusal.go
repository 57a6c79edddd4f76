package doorloomtest

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/oncekit/oncekit/internal/fake"
)

// ErrUnavailable means that no unit is free for every night of a stay.
var ErrUnavailable = errors.New("doorloomtest: a night of the stay is not available")

const codeUnavailable = "UNAVAILABLE"

// refusal is both a staff action's error and the body of the API's failure.
type refusal struct {
	status  int
	Code    string      `json:"code"`
	Message string      `json:"message"`
	Errors  fake.Object `json:"errors"`
}

func refuse(status int, code, message string) *refusal {
	return &refusal{status: status, Code: strings.ToUpper(code), Message: message, Errors: fake.Object{}}
}

func invalidf(format string, args ...any) *refusal {
	return refuse(http.StatusUnprocessableEntity, "VALIDATION_FAILED", fmt.Sprintf(format, args...))
}

func notFound(what string, id int64) *refusal {
	return refuse(http.StatusNotFound, "NOT_FOUND", fmt.Sprintf("there is no %s %d", what, id))
}

// refusalOf counts any other error, such as a decoder's, as invalid input.
func refusalOf(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return invalidf("%v", err)
}

func (r *refusal) with(name string, detail []byte) *refusal {
	r.Errors[name] = detail
	return r
}

func (r *refusal) Error() string { return "doorloomtest: " + r.Message }

func (r *refusal) Is(target error) bool { return target == ErrUnavailable && r.Code == codeUnavailable }

func (r *refusal) reply() fake.Reply { return fake.JSON(r.status, r) }

var failure fake.FailureFunc = func(status int, code, message string) fake.Reply {
	return refuse(status, code, message).reply()
}
