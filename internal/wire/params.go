package wire

import (
	"encoding/json"
	"errors"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncekit/oncekit/kit"
)

// A ParamsDecoder reads back the params that encoding/json wrote, as in a job queue,
// so that they make the same request. encoding/json alone would read a null [kit.Opt]
// as unset, and round the numbers in an Extra.
type ParamsDecoder struct{ options jsonv2.Options }

// NewParamsDecoder takes a [KeepNull] for every type of Opt in the params.
func NewParamsDecoder(opts ...*jsonv2.Unmarshalers) ParamsDecoder {
	rawExtra := jsonv2.UnmarshalFromFunc(func(dec *jsontext.Decoder, extra *any) error {
		raw, err := dec.ReadValue()
		*extra = json.RawMessage(raw.Clone())
		return err
	})
	return ParamsDecoder{jsonv2.JoinOptions(
		lenient, jsonv2.MatchCaseInsensitiveNames(true), jsonv2.RejectUnknownMembers(true),
		jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(append(opts, rawExtra)...)),
	)}
}

// KeepNull has a [ParamsDecoder] read null as [kit.Null].
func KeepNull[T any]() *jsonv2.Unmarshalers {
	return jsonv2.UnmarshalFromFunc(func(dec *jsontext.Decoder, opt *kit.Opt[T]) error {
		if dec.PeekKind() == 'n' {
			*opt = kit.Null[T]()
			return dec.SkipValue()
		}
		var value T
		err := jsonv2.UnmarshalDecode(dec, &value)
		*opt = kit.Some(value)
		return err
	})
}

// Decode serves the UnmarshalJSON of the params, whose fields into points to. It
// refuses an unknown member: a struct that embeds the params gains their
// UnmarshalJSON, and would otherwise lose its own fields in silence.
func (d ParamsDecoder) Decode(data []byte, into any) error {
	if IsAbsent(data) {
		return nil
	}
	err := describe(jsonv2.Unmarshal(data, into, d.options))
	if errors.Is(err, jsonv2.ErrUnknownName) {
		return fmt.Errorf("%w: params take no other field, so hold them in a named field of your struct, not an embedded one", err)
	}
	return err
}
