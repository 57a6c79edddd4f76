package transport

import (
	"errors"

	"github.com/oncekit/oncekit/kit"
)

// StoredError rebuilds the error of req from a failure that was received earlier
// and kept. It sends nothing. Its Outcome is for the caller to set.
func (c *Client) StoredError(req Request, reply Reply) *kit.Error {
	call := &call{Client: c, req: req, last: attempt{Reply: reply}, verdict: c.cfg.Classify(reply)}
	failed, _ := errors.AsType[*kit.Error](call.fail(nil))
	return failed
}
