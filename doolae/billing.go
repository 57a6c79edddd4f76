package doolae

import (
	"cmp"
	"context"
	"errors"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// Bills is the service behind [Client.Bills].
type Bills struct{ client *Client }

// BillParams describes a bill.
type BillParams struct {
	RoomID string `json:"room_id"`
	Month  Month  `json:"month"`
	// Extra is the caller's own struct or map of further fields.
	Extra any `json:"extra,omitzero"`
}

// Create makes a room's bill for a month. A second one fails with [ErrResourceExists].
func (s *Bills) Create(ctx context.Context, params BillParams, opts ...CallOption) (Object, error) {
	return s.client.create(ctx, createBillRequest(params), opts)
}

func createBillRequest(params BillParams) transport.Request {
	body, err := wire.Encode(&BillParams{RoomID: params.RoomID, Month: params.Month}, params.Extra)
	return postRequest("/v1/bills", body, cmp.Or(checkRoomMonth(params.RoomID, params.Month), err))
}

// MeterReadings is the service behind [Client.MeterReadings].
type MeterReadings struct{ client *Client }

// MeterReadingParams describes a reading.
type MeterReadingParams struct {
	RoomID string
	Month  Month
	// Extra is the caller's own struct or map with the meters' values.
	Extra any `json:",omitzero"`
}

// Create records a room's reading for a month. A second one fails with an
// [ExistsError] that holds the first one's id.
func (s *MeterReadings) Create(ctx context.Context, params MeterReadingParams, opts ...CallOption) (Object, error) {
	return s.client.create(ctx, s.client.wire.createReadingRequest(params), opts)
}

// createReadingRequest needs a Wire that has its defaults.
func (w *Wire) createReadingRequest(params MeterReadingParams) transport.Request {
	body, err := wire.Encode(&map[string]string{w.ReadingRoom: params.RoomID, w.ReadingMonth: params.Month.String()}, params.Extra)
	req := postRequest("/v1/meter-readings", body, cmp.Or(checkRoomMonth(params.RoomID, params.Month), err))
	req.SettingHints = readingHints
	return req
}

func checkRoomMonth(roomID string, month Month) error {
	if month.IsZero() {
		return errors.New("the Month is missing")
	}
	return wire.CheckID("RoomID", roomID)
}
