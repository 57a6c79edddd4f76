//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// state is what is known of a notification.
type state string

const (
	sending state = "sending" // It may have gone out.
	sent    state = "sent"
	unsent  state = "unsent"
)

// entry is one line of the ledger. A notice's last entry is the one that counts.
type entry struct {
	notice
	State state `json:"state"`
	// Key is the number of the idempotency key.
	Key int       `json:"key"`
	At  time.Time `json:"at"`
}

// ledger is an append-only file that one process holds. It is safe for concurrent use.
type ledger struct {
	mu      sync.Mutex
	file    *os.File
	entries map[notice]entry
	// err stops all writes after one has failed, so that a torn line stays the last.
	err error
}

func openLedger(ctx context.Context, path string, progress *log.Logger) (*ledger, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, err
	}
	l := &ledger{file: file, entries: map[notice]entry{}}
	if err = lock(ctx, file, progress); err == nil {
		err = errors.Join(l.load(), file.Sync(), syncDir(filepath.Dir(path)))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

// lock waits for any other run. The lock ends with its process, even a killed one.
func lock(ctx context.Context, file *os.File, progress *log.Logger) error {
	for tries := 0; ; tries++ {
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if tries == 0 {
			progress.Print("waiting for another run to release the ledger")
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// syncDir makes a new file's name survive a power cut.
func syncDir(path string) error {
	dir, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// load reads the entries, and leaves the file ending in a whole line.
func (l *ledger) load() error {
	data, err := io.ReadAll(l.file)
	if err != nil {
		return err
	}
	for i, line := range slices.Collect(bytes.Lines(data)) {
		var e entry
		switch err := json.Unmarshal(line, &e); {
		case err == nil && e.valid():
			l.entries[e.notice] = e
		case len(bytes.TrimSpace(line)) == 0:
		case err != nil && torn(line, i == 0):
			return l.file.Truncate(int64(len(data) - len(line)))
		default:
			return fmt.Errorf("line %d is not a ledger entry", i+1)
		}
	}
	if len(data) > 0 && data[len(data)-1] != '\n' {
		_, err = l.file.WriteString("\n")
	}
	return err
}

func (e entry) valid() bool {
	return e.RoomID != "" && !e.Month.IsZero() && slices.Contains([]state{sending, sent, unsent}, e.State)
}

// torn reports a line whose write never ended, so that nothing was done on its
// strength. A first line must also start right, or this may be some other file.
func torn(line []byte, first bool) bool {
	return !bytes.HasSuffix(line, []byte("\n")) && (!first || line[0] == '{' || line[0] == 0)
}

// latest returns n's last entry, which is zero if it has none.
func (l *ledger) latest(n notice) entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[n]
}

// record stamps e with the time, and returns once it is on disk.
func (l *ledger) record(e entry) error {
	e.At = time.Now().UTC()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = errors.Join(json.NewEncoder(l.file).Encode(e), l.file.Sync())
	}
	if l.err != nil {
		return fmt.Errorf("the ledger cannot be written: %w", l.err)
	}
	l.entries[e.notice] = e
	return nil
}

func (l *ledger) close() error { return l.file.Close() }
