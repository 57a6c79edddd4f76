package doolae

import "github.com/oncekit/oncekit/internal/wire"

var paramsDecoder = wire.NewParamsDecoder()

// UnmarshalJSON reads what encoding/json wrote of p, so that it makes the same
// request. It refuses an unknown field.
func (p *BillParams) UnmarshalJSON(data []byte) error {
	type fields BillParams
	return paramsDecoder.Decode(data, (*fields)(p))
}

// UnmarshalJSON reads what encoding/json wrote of p, so that it makes the same
// request. It refuses an unknown field.
func (p *MeterReadingParams) UnmarshalJSON(data []byte) error {
	type fields MeterReadingParams
	return paramsDecoder.Decode(data, (*fields)(p))
}
