package doorloom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// BulkError reports that [Properties.CreateMany] did not create every property.
type BulkError struct {
	// Failed lists each property that is not known to be created, in input order.
	Failed []RowError
	// Err is the failed request that ended the call, or nil if Doorloom answered
	// for every row. Its Key resumes the whole call, given the same input.
	Err error
}

// RowError is one property of a [BulkError].
type RowError struct {
	// Index is its place in the input.
	Index      int
	ExternalID string
	// Err is an [ExistsError], another refusal, or the Err of the BulkError.
	Err error
	// Raw is Doorloom's row, if it gave one.
	Raw []byte
}

// Error counts the failures and describes the first.
func (e *BulkError) Error() string {
	if len(e.Failed) == 0 {
		return "bulk create failed"
	}
	first := e.Failed[0]
	return fmt.Sprintf("%d of the properties failed, first %q: %v", len(e.Failed), first.ExternalID, first.Err)
}

// Unwrap returns Err. The errors of single rows are only in Failed, so that one
// of them cannot pass for the whole call's.
func (e *BulkError) Unwrap() error { return e.Err }

// CreateMany makes any number of properties, 25 to a request. Each needs an
// external id of its own. It returns those that were created, in input order,
// and a [BulkError] unless that is all of them.
func (s *Properties) CreateMany(ctx context.Context, params []PropertyParams, opts ...CallOption) ([]Property, error) {
	bodies, err := encodeRows(params)
	if err != nil {
		req := bulkRequest(nil)
		req.Invalid = err
		return nil, s.client.api.Do(ctx, req, opts)
	}
	var created []Property
	var failure BulkError
	series := transport.NewSeries(opts, !s.client.wire.NoIdempotency)
	for start := 0; start < len(params); start += bulkLimit {
		end := min(start+bulkLimit, len(params))
		var rows map[string]bulkRow
		if failure.Err == nil {
			rows, failure.Err = fetch(ctx, s.client, bulkRequest(bodies[start:end]), series.Options(start), rowsReader(params[start:end]))
			series.RestateError(start, failure.Err)
		}
		for i := start; i < end; i++ {
			row := rows[params[i].ExternalID]
			if err := cmp.Or(failure.Err, row.err); err != nil {
				failure.Failed = append(failure.Failed, RowError{i, params[i].ExternalID, err, row.raw})
			} else {
				created = append(created, row.property)
			}
		}
	}
	if len(failure.Failed) > 0 {
		return created, &failure
	}
	return created, nil
}

// bulkRequest creates up to bulkLimit properties, from encodeRows.
func bulkRequest(rows []wire.Raw) transport.Request {
	req := newRequest(http.MethodPost, "/properties/bulk")
	req.Keyed = true
	return withBody(req, &map[string][]wire.Raw{"properties": rows}, nil)
}

// rowsReader reads the reply to a bulkRequest, by external id.
func rowsReader(sent []PropertyParams) func(body []byte) (map[string]bulkRow, error) {
	return underData(func(raw []byte) (map[string]bulkRow, error) { return readRows(raw, sent) })
}

// encodeRows checks every property before any is sent. Results are matched to
// them by external id.
func encodeRows(params []PropertyParams) ([]wire.Raw, error) {
	bodies := make([]wire.Raw, len(params))
	seen := make(map[string]bool, len(params))
	for i := range params {
		p := &params[i]
		body, err := wire.Encode(p, p.Extra)
		if err = cmp.Or(wire.CheckID("ExternalID", p.ExternalID), err); err == nil && seen[p.ExternalID] {
			err = fmt.Errorf("ExternalID %q is repeated", p.ExternalID)
		}
		if err != nil {
			return nil, fmt.Errorf("property %d: %w", i, err)
		}
		bodies[i], seen[p.ExternalID] = body, true
	}
	return bodies, nil
}

type bulkRow struct {
	property Property
	err      error
	raw      []byte
}

func readRows(raw []byte, sent []PropertyParams) (map[string]bulkRow, error) {
	var reply struct {
		Results []wire.Raw `json:"results"`
	}
	if err := wire.Decode(raw, &reply); err != nil {
		return nil, err
	}
	rows := make(map[string]bulkRow, len(sent))
	for _, result := range reply.Results {
		externalID, row, err := readRow(result)
		if err != nil {
			return nil, err
		}
		rows[externalID] = row
	}
	for _, p := range sent {
		if _, ok := rows[p.ExternalID]; !ok {
			return nil, fmt.Errorf("no result for %q", p.ExternalID)
		}
	}
	return rows, nil
}

func readRow(raw []byte) (externalID string, row bulkRow, err error) {
	var result struct {
		Status     string   `json:"status"`
		ExternalID wire.ID  `json:"external_id"`
		Property   wire.Raw `json:"property"`
		Error      wire.Raw `json:"error"`
	}
	if err := wire.Decode(raw, &result); err != nil {
		return "", row, err
	}
	row.raw = raw
	switch result.Status {
	case "created":
		row.property, err = readProperty(result.Property)
		row.property.ExternalID = cmp.Or(string(result.ExternalID), row.property.ExternalID)
		return row.property.ExternalID, row, err
	case "failed":
		failure := transport.ReadFailure(result.Error)
		row.err = fmt.Errorf("refused by Doorloom: %.100q", cmp.Or(failure.Code, "see Raw"))
		if id := detail(failure, "doorloom_id"); id != 0 || failure.Code == existsCode {
			row.err = &ExistsError{id}
		}
		return string(result.ExternalID), row, nil
	}
	return "", row, errors.New(`a result's status is neither "created" nor "failed"`)
}
