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
	if e.Err != nil && !errors.Is(first.Err, e.Err) {
		return fmt.Sprintf("%d of the properties failed, first %q: %v; then %v", len(e.Failed), first.ExternalID, first.Err, e.Err)
	}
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
			rows, failure.Err = s.createRows(ctx, params[start:end], bodies[start:end], series.Options(start))
			series.RestateError(start, failure.Err)
		}
		for i := start; i < end; i++ {
			row, answered := rows[params[i].ExternalID]
			if !answered {
				row.err = failure.Err
			}
			if row.err != nil {
				failure.Failed = append(failure.Failed, RowError{i, params[i].ExternalID, row.err, row.raw})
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

// createRows makes one request. With an error it still returns the rows that it could read.
func (s *Properties) createRows(ctx context.Context, sent []PropertyParams, bodies []wire.Raw, opts []CallOption) (rows map[string]bulkRow, err error) {
	_, err = fetch(ctx, s.client, bulkRequest(bodies), opts, func(body []byte) (_ struct{}, err error) {
		rows, err = rowsReader(sent)(body)
		return struct{}{}, err
	})
	return rows, err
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
		body, err := p.encode()
		err = cmp.Or(wire.CheckID("ExternalID", p.ExternalID), err)
		if err == nil && seen[p.ExternalID] {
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

// readRows returns every row that it can read, and an error if one of sent has none.
func readRows(raw []byte, sent []PropertyParams) (map[string]bulkRow, error) {
	rows := make(map[string]bulkRow, len(sent))
	list, cause := wire.Member(raw, "results")
	var results []wire.Raw
	if list != nil {
		cause = wire.DecodePage(list, &results)
	}
	for _, result := range results {
		externalID, row, err := readRow(result)
		cause = cmp.Or(cause, err)
		if err == nil {
			rows[externalID] = row
		}
	}
	for _, p := range sent {
		if _, ok := rows[p.ExternalID]; !ok {
			return rows, cmp.Or(cause, fmt.Errorf("no result for %q", p.ExternalID))
		}
	}
	return rows, nil
}

func readRow(raw []byte) (externalID string, row bulkRow, err error) {
	var status, named wire.ID
	wire.Find(raw, &status, "status")
	wire.Find(raw, &named, "external_id")
	row.raw = raw
	switch status {
	case "created":
		row.property, err = readProperty(wire.Lookup(raw, "property"))
		row.property.ExternalID = cmp.Or(string(named), row.property.ExternalID)
		return row.property.ExternalID, row, err
	case "failed":
		failure := transport.ReadFailure(wire.Lookup(raw, "error"))
		row.err = fmt.Errorf("refused by Doorloom: %.100q", cmp.Or(failure.Code, "see Raw"))
		if id := detail(failure, "doorloom_id"); id != 0 || failure.Code == existsCode {
			row.err = &ExistsError{id}
		}
		return string(named), row, nil
	}
	return "", row, errors.New(`a result's status is neither "created" nor "failed"`)
}
