package wire

import (
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
)

// Load reads state that [Save] wrote. No data leaves into as it is.
func Load[T any](data []byte, into *T) error {
	if len(data) == 0 {
		return nil
	}
	if err := Decode(data, into); err != nil {
		return fmt.Errorf("stored state is damaged: %w", err)
	}
	return nil
}

// Save writes the SDK's own state.
func Save[T any](state *T) ([]byte, error) { return jsonv2.Marshal(state, sorted) }
