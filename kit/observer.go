package kit

import "context"

// Observer is told what the SDK does, for traces and metrics. Package otelkit has one
// for OpenTelemetry. Its methods are called concurrently, and must be quick.
type Observer interface {
	// Start is called as an activity begins. The activity runs under the context that
	// it returns, and calls end once.
	Start(ctx context.Context, a Activity) (_ context.Context, end func(Ending))
	// Trace returns a short text that identifies the trace in ctx, or "". It is stored
	// with a delivery or a queued write, and comes back as [Activity.Trace].
	Trace(ctx context.Context) string
	// Watch is called as Run or RunOnce begins, so that gauges can be read from op. They
	// call stop as they return.
	Watch(op Operator) (stop func())
}

// Step is a kind of [Activity].
type Step string

// The steps that are observed.
const (
	// StepRequest is one attempt of a client's call.
	StepRequest Step = "request"
	// StepDelivery is one signed webhook, until it is stored.
	StepDelivery Step = "delivery"
	// StepApply is one run of an event's handlers, until its transaction ends.
	StepApply Step = "apply"
	// StepAfter is one run of After or AfterChange.
	StepAfter Step = "after"
	// StepQueue is one write that is queued.
	StepQueue Step = "queue"
	// StepSend is one try of a queued write. Its requests are within it.
	StepSend Step = "send"
	// StepResult is one run of OnResult, until its transaction ends.
	StepResult Step = "result"
)

// Activity is something that the SDK does. It holds no payload and no secret.
type Activity struct {
	Step Step
	// Vendor is "doorloom", "doolae" or "birp".
	Vendor string
	// Account, Ref and Type are as in [Item]. A request has none of them.
	Account, Ref, Type string
	// Trace is what [Observer.Trace] returned when the event or write was stored.
	Trace string

	// Method, Route and Host describe a request. Route is its path with placeholders in
	// place of ids, such as "/bookings/{id}"; it is empty for Do. Host may have a port.
	Method, Route, Host string
	// Attempt counts from 1.
	Attempt int
}

// Ending is how an [Activity] ended.
type Ending struct {
	// State is where it left its event or write, or [StateDuplicate] or [StateRerun].
	// It is empty for a request, and for an After that succeeded.
	State State
	// Status is that of a request's reply, or 0 if there was none.
	Status int
	// Err is the failure, if any. Its text may be a handler's own.
	Err error
}

// The states that only an [Ending] has.
const (
	// StateDuplicate is a delivery or a write that was already known.
	StateDuplicate State = "duplicate"
	// StateRerun is a run that was rolled back through no fault of its own, and is made again.
	StateRerun State = "rerun"
)
