package main

import (
	"bufio"
	"context"
	"database/sql"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConsoleHasAParkedEventAndAWriteInDoubtOnLoopbackOnly(t *testing.T) {
	require.ErrorContains(t, serveConsole(t.Context(), io.Discard, nil, ":8080"), "loopback")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- withDatabase(ctx, func(db *sql.DB) error { return serveConsole(ctx, out, db, "127.0.0.1:0") })
		_ = out.Close()
	}()
	line, err := bufio.NewReader(printed).ReadString(',')
	if err != nil {
		t.Fatal(<-done)
	}
	get := func(host string) string {
		request, err := http.NewRequest(http.MethodGet, regexp.MustCompile(`http://.*/`).FindString(line), nil)
		require.NoError(t, err)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.Status + " " + string(body)
	}

	assert.Regexp(t, `(?s)^200 .*>1 in doubt<.*>1 parked<`, get("localhost:8080"))
	assert.Regexp(t, `^403 `, get("other.example"))
	stop()
	require.NoError(t, <-done)
}
