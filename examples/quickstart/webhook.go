package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
)

// deliver hands a signed webhook to a receiver's endpoint, and then applies it
// with drain. A service mounts the endpoint on its mux and calls Run instead.
func deliver(ctx context.Context, hook http.Handler, webhook *http.Request, drain func(context.Context) error) error {
	answer := httptest.NewRecorder()
	hook.ServeHTTP(answer, webhook)
	if answer.Code != http.StatusOK {
		return fmt.Errorf("the endpoint answered %d: %s", answer.Code, answer.Body)
	}
	return drain(ctx)
}
