package doorloom

import "github.com/oncekit/oncekit/internal/wire"

var paramsDecoder = wire.NewParamsDecoder(
	wire.KeepNull[string](), wire.KeepNull[int](), wire.KeepNull[int64](), wire.KeepNull[Date](), wire.KeepNull[Price](),
	wire.KeepNull[[]BookingUnit](), wire.KeepNull[GuestPatch](), wire.KeepNull[BookingPricing](),
)

// UnmarshalJSON reads what encoding/json wrote of p, so that it makes the same
// request. It refuses an unknown field.
func (p *BookingParams) UnmarshalJSON(data []byte) error {
	type fields BookingParams
	return paramsDecoder.Decode(data, (*fields)(p))
}

// UnmarshalJSON reads what encoding/json wrote of p, so that it makes the same
// request. It refuses an unknown field.
func (p *BookingPatch) UnmarshalJSON(data []byte) error {
	type fields BookingPatch
	return paramsDecoder.Decode(data, (*fields)(p))
}

// UnmarshalJSON reads what encoding/json wrote of p, so that it makes the same
// request. It refuses an unknown field.
func (p *GuestPatch) UnmarshalJSON(data []byte) error {
	type fields GuestPatch
	return paramsDecoder.Decode(data, (*fields)(p))
}

// UnmarshalJSON reads what encoding/json wrote of p, so that it makes the same
// request. It refuses an unknown field.
func (p *PropertyParams) UnmarshalJSON(data []byte) error {
	type fields PropertyParams
	return paramsDecoder.Decode(data, (*fields)(p))
}
