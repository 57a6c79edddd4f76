package doolae

import (
	"errors"
	"net/http"

	"github.com/oncekit/oncekit/internal/outbox"
	"github.com/oncekit/oncekit/internal/transport"
)

// Call is the request of a [Write]. It is checked and encoded by [Outbox.Queue].
type Call struct {
	draft func(outbox.Sender) outbox.Draft
}

func newCall(build func(*Wire) transport.Request) Call {
	return Call{func(s outbox.Sender) outbox.Draft { return outbox.Draft{Request: build(&s.(sender).wire)} }}
}

// CreateBill is [Bills.Create] for an outbox.
func CreateBill(params BillParams) Call {
	return newCall(func(*Wire) transport.Request { return createBillRequest(params) })
}

// CreateMeterReading is [MeterReadings.Create] for an outbox.
func CreateMeterReading(params MeterReadingParams) Call {
	return newCall(func(w *Wire) transport.Request { return w.createReadingRequest(params) })
}

// CreateProperty is [Properties.Create] for an outbox.
func CreateProperty(fields any) Call {
	return newCall(func(*Wire) transport.Request { return createPropertyRequest(fields) })
}

// CreateRoom is [Rooms.Create] for an outbox.
func CreateRoom(propertyID string, fields any) Call {
	return newCall(func(*Wire) transport.Request { return createRoomRequest(propertyID, fields) })
}

// CreateTenant is [Tenants.Create] for an outbox.
func CreateTenant(roomID string, fields any) Call {
	return newCall(func(*Wire) transport.Request { return createTenantRequest(roomID, fields) })
}

// CreateNotification is [Notifications.Create] for an outbox.
func CreateNotification(fields any) Call {
	return newCall(func(*Wire) transport.Request { return createNotificationRequest(fields) })
}

// CreateMessage is [Messages.Create] for an outbox.
func CreateMessage(fields any) Call {
	return newCall(func(*Wire) transport.Request { return createMessageRequest(fields) })
}

// Do is [Client.Do] for an outbox: any other POST, PATCH or DELETE. Only its key protects it.
func Do(method, path string, body any) Call {
	return newCall(func(*Wire) transport.Request {
		req := rawRequest(method, path, body, nil)
		if req.Method == http.MethodGet {
			req.Invalid = errors.New("a GET is not a write")
		}
		return req
	})
}
