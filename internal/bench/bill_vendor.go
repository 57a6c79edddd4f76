package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// billJob is a queued write as the peers store it.
type billJob struct {
	ID   string     `json:"id" river:"unique"`
	Bill billParams `json:"bill"`
}

func (billJob) Kind() string { return "bill" }

// numberedBill is the nth write. The vendor finds n in its room, and puts it in the bill's id.
func numberedBill(n int) billJob {
	return billJob{fmt.Sprintf("rent/%s/%08d", billMonth, n), billParams{fmt.Sprintf("room_%08d", n), billMonth}}
}

// changeOfBill is what every side commits as the result of a write.
func changeOfBill(id string) (change, error) {
	n, err := strconv.ParseInt(strings.TrimPrefix(id, "bill_"), 10, 64)
	return change{id: n % manyProperties, value: n, checksum: n}, err
}

// A billVendor creates the numbered bills, and notes what it is sent.
type billVendor struct {
	sending
	url string
	// client is for the peers, which send with net/http alone.
	client *http.Client

	mu          sync.Mutex
	created     tally
	lastArrival time.Time
	// newest has the last bill of each lane.
	newest                     map[int]int
	disordered, underWay, peak int
}

// serve starts a vendor that lasts as long as d.
func (s sending) serve(d *database) *billVendor {
	v := &billVendor{sending: s, client: pooledClient(), newest: map[int]int{}}
	v.url = d.serve(v)
	return v
}

func (v *billVendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var params billParams
	body, err := io.ReadAll(r.Body)
	err = errors.Join(err, json.Unmarshal(body, &params))
	n, _ := strconv.Atoi(strings.TrimPrefix(params.RoomID, "room_"))
	if err != nil || n == 0 || !isKeyedWrite(r) {
		http.Error(w, "not a keyed write of a numbered bill", http.StatusBadRequest)
		return
	}
	v.arrive(n)
	time.Sleep(v.delay)
	v.leave()
	replyJSON(w, fmt.Appendf(nil, `{"id":"bill_%d","room_id":%q,"month":%q}`, n, params.RoomID, params.Month))
}

func (v *billVendor) arrive(n int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.created, v.lastArrival = tally{v.created.applied + 1, v.created.checksum + int64(n)}, time.Now()
	v.underWay++
	v.peak = max(v.peak, v.underWay)
	if v.lanes > 0 {
		if n < v.newest[n%v.lanes] {
			v.disordered++
		}
		v.newest[n%v.lanes] = n
	}
}

func (v *billVendor) leave() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.underWay--
}

// arrivals returns how many requests have come, and when the last did.
func (v *billVendor) arrivals() (int, time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return int(v.created.applied), v.lastArrival
}

// check fails unless each of n bills came once, in its lane's order and within the concurrency.
func (v *billVendor) check(n int) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return errors.Join(
		expect("bills at the vendor", v.created, tallyOf(0, n, 1)),
		expect("bills out of order", v.disordered, 0),
		expect("the concurrency was kept", v.concurrency == 0 || v.peak <= v.concurrency, true))
}

// send is a peer's request. It returns the change to commit.
func (v *billVendor) send(ctx context.Context, job billJob) (change, error) {
	body, err := json.Marshal(job.Bill)
	if err != nil {
		return change{}, err
	}
	return v.post(ctx, job.ID, body)
}

func (v *billVendor) post(ctx context.Context, key string, body []byte) (change, error) {
	id, err := postBill(ctx, v.client, v.url+"/v1/bills", key, body)
	if err != nil {
		return change{}, err
	}
	return changeOfBill(id)
}
