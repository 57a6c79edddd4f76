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
	Extra any `json:"-"`
}

// Create makes a room's bill for a month. A second one fails with [ErrResourceExists].
func (s *Bills) Create(ctx context.Context, params BillParams, opts ...CallOption) (Object, error) {
	body, err := wire.Encode(&params, params.Extra)
	err = cmp.Or(checkRoomMonth(params.RoomID, params.Month), err)
	return s.client.create(ctx, transport.Request{Path: "/v1/bills", Body: body, Invalid: err}, opts)
}

// MeterReadings is the service behind [Client.MeterReadings].
type MeterReadings struct{ client *Client }

// MeterReadingParams describes a reading.
type MeterReadingParams struct {
	RoomID string
	Month  Month
	// Extra is the caller's own struct or map with the meters' values.
	Extra any
}

// Create records a room's reading for a month. A second one fails with an
// [ExistsError] that holds the first one's id.
func (s *MeterReadings) Create(ctx context.Context, params MeterReadingParams, opts ...CallOption) (Object, error) {
	w := &s.client.wire
	body, err := wire.Encode(&map[string]string{w.ReadingRoom: params.RoomID, w.ReadingMonth: params.Month.String()}, params.Extra)
	err = cmp.Or(checkRoomMonth(params.RoomID, params.Month), err)
	return s.client.create(ctx, transport.Request{Path: "/v1/meter-readings", Body: body, Invalid: err, Suspects: readingSuspects}, opts)
}

func checkRoomMonth(roomID string, month Month) error {
	if month.IsZero() {
		return errors.New("the Month is missing")
	}
	return wire.CheckID("RoomID", roomID)
}
