package doorloom

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBookingShowsAPatchOnlyIfItHasEveryValue(t *testing.T) {
	booking := []byte(`{"notes":"","guest":{"name":"Asha","mobile":"0555"},"pricing":{"total":"4999.50"},"units":[{"adults":2,"id":7}],"status":null}`)
	for patch, want := range map[string]sighting{
		`{"guest":{"name":"Asha"},"pricing":{"total":4999.5}}`: shown,
		`{"notes":null,"units":[{"adults":2}]}`:                shown,
		`{"guest":{"name":"Asha","phone_code":"91"}}`:          hidden,
		`{"unlisted":null}`:                                    hidden,
		`{"unlisted":1,"notes":"late"}`:                        contradicted,
		`{"guest":{"mobile":"555"}}`:                           contradicted,
		`{"guest":null}`:                                       contradicted,
		`{"units":[]}`:                                         contradicted,
		`{"status":0}`:                                         contradicted,
	} {
		assert.Equal(t, want, sight([]byte(patch), booking), patch)
	}
}
