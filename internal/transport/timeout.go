package transport

import "time"

// AttemptTimeout is the longest that the client waits for one request.
func (c *Client) AttemptTimeout() time.Duration {
	return min(c.cfg.Retry.AttemptTimeout, c.cfg.Retry.Timeout)
}
