package otelkit

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncekit/oncekit/kit"
)

const (
	vendorKey  = attribute.Key("oncekit.vendor")
	accountKey = attribute.Key("oncekit.account")
	typeKey    = attribute.Key("oncekit.type")
	attemptKey = attribute.Key("oncekit.attempt")
	outcomeKey = attribute.Key("oncekit.outcome")
)

var knownMethods = []string{"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"}

// description is an activity in OpenTelemetry's terms.
type description struct {
	name string
	kind trace.SpanKind
	// shared also go on metrics, so each has few possible values.
	shared, spanOnly []attribute.KeyValue
}

func describe(a kit.Activity) description {
	if a.Step == kit.StepRequest {
		return describeRequest(a)
	}
	destination := a.Vendor + ".receiver"
	if a.Step == kit.StepQueue || a.Step == kit.StepSend || a.Step == kit.StepResult {
		destination = a.Vendor + ".outbox"
	}
	kind, operation := trace.SpanKindConsumer, semconv.MessagingOperationTypeProcess
	if a.Step == kit.StepDelivery || a.Step == kit.StepQueue {
		kind, operation = trace.SpanKindProducer, semconv.MessagingOperationTypeSend
	}
	d := description{
		name: string(a.Step) + " " + destination,
		kind: kind,
		shared: []attribute.KeyValue{
			semconv.MessagingSystemNameKey.String("oncekit"), semconv.MessagingDestinationName(destination),
			semconv.MessagingOperationName(string(a.Step)), operation,
		},
		spanOnly: nonEmpty(accountKey.String(a.Account), typeKey.String(a.Type), semconv.MessagingMessageID(a.Ref)),
	}
	if a.Attempt > 0 {
		d.spanOnly = append(d.spanOnly, attemptKey.Int(a.Attempt))
	}
	return d
}

func describeRequest(a kit.Activity) description {
	name, method := a.Method, a.Method
	if !slices.Contains(knownMethods, method) {
		name, method = "HTTP", "_OTHER"
	}
	server := url.URL{Host: a.Host}
	d := description{
		name: strings.TrimSpace(name + " " + a.Route),
		kind: trace.SpanKindClient,
		shared: nonEmpty(
			vendorKey.String(a.Vendor), semconv.HTTPRequestMethodKey.String(method),
			semconv.URLTemplate(a.Route), semconv.ServerAddress(server.Hostname()),
		),
	}
	if port, err := strconv.Atoi(server.Port()); err == nil {
		d.shared = append(d.shared, semconv.ServerPort(port))
	}
	if a.Attempt > 1 {
		d.spanOnly = append(d.spanOnly, semconv.HTTPRequestResendCount(a.Attempt-1))
	}
	return d
}

func nonEmpty(texts ...attribute.KeyValue) []attribute.KeyValue {
	return slices.DeleteFunc(texts, func(kv attribute.KeyValue) bool { return kv.Value.AsString() == "" })
}

func describeEnding(step kit.Step, e kit.Ending) []attribute.KeyValue {
	switch {
	case step != kit.StepRequest:
		return []attribute.KeyValue{outcomeKey.String(outcome(e))}
	case e.Status != 0:
		return []attribute.KeyValue{semconv.HTTPResponseStatusCode(e.Status)}
	}
	return nil
}

func outcome(e kit.Ending) string {
	switch {
	case e.State == kit.StateFailing, e.State == "" && e.Err != nil:
		return "failed"
	case e.State == "":
		return "done"
	}
	return strings.ReplaceAll(string(e.State), " ", "_")
}

// errorType classes a failure without reading its text.
func errorType(e kit.Ending) (_ attribute.KeyValue, failed bool) {
	status := e.Status
	if call, ok := errors.AsType[*kit.Error](e.Err); ok && status == 0 {
		status = call.Status
	}
	switch {
	case e.State == kit.StateRerun:
		return attribute.KeyValue{}, false
	case status >= 400:
		return semconv.ErrorTypeKey.String(strconv.Itoa(status)), true
	case errors.Is(e.Err, context.DeadlineExceeded):
		return semconv.ErrorTypeKey.String("timeout"), true
	case errors.Is(e.Err, context.Canceled):
		return semconv.ErrorTypeKey.String("canceled"), true
	case e.Err != nil:
		return semconv.ErrorType(e.Err), true
	}
	return semconv.ErrorTypeOther, slices.Contains([]kit.State{kit.StateFailing, kit.StateParked, kit.StateInDoubt, kit.StateRefused}, e.State)
}
