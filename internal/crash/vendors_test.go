//go:build unix

package crash

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

// vendors is both fakes, and the history that they play.
type vendors struct {
	doorloom *doorloomtest.Server
	birp     *birptest.Server
	env      []string
	property doorloomtest.Property
}

func newVendors(t *testing.T) *vendors {
	v := &vendors{doorloom: doorloomtest.NewServer(doorloomtest.Config{}), birp: birptest.NewServer(birptest.Config{})}
	t.Cleanup(v.doorloom.Close)
	t.Cleanup(v.birp.Close)
	// Reads by id work, since they settle ties. A listing would hide a lost event.
	mux := http.NewServeMux()
	mux.Handle("/{resource}/{id}", v.birp)
	readsOnly := httptest.NewServer(mux)
	t.Cleanup(readsOnly.Close)
	v.env = []string{
		"DOORLOOM_WEBHOOK_SECRET=" + v.doorloom.Secret, "DOORLOOM_API_KEY=", "DOORLOOM_BASE_URL=" + v.doorloom.URL,
		"BIRP_WEBHOOK_SECRET=" + v.birp.Secret, "BIRP_API_KEY=" + v.birp.APIKey, "BIRP_BASE_URL=" + readsOnly.URL,
	}
	return v
}

// change makes change number i at each vendor. Some touch what no later change
// will, so that their loss would show. Others contend for a few nights and records.
func (v *vendors) change(i int, random *rand.Rand) error {
	return errors.Join(v.changeDoorloom(i, random), v.changeBIRP(i, random))
}

func (v *vendors) changeDoorloom(i int, random *rand.Rand) (err error) {
	if i%40 == 0 {
		if v.property, err = v.doorloom.AddProperty("property-"+strconv.Itoa(i), 40); err != nil {
			return err
		}
	}
	first := time.Date(2026, 10, 1+random.IntN(60), 0, 0, 0, 0, time.UTC)
	from, to := first.Format(time.DateOnly), first.AddDate(0, 0, 1+random.IntN(4)).Format(time.DateOnly)
	switch random.IntN(3) {
	case 0:
		return v.doorloom.SetRates(v.property.ID, from, to, fmt.Sprintf("%d.%02d1", 1000+i, random.IntN(100)))
	case 1:
		return v.doorloom.SetRestrictions(v.property.ID, from, to, doorloomtest.Restriction{MinNights: 2 + i})
	}
	booking, err := v.doorloom.Book(v.property.ID, from, to)
	if err == nil && random.IntN(3) == 0 {
		v.doorloom.Flush()
		_, err = v.doorloom.CancelBooking(booking.ID)
	}
	return err
}

func (v *vendors) changeBIRP(i int, random *rand.Rand) error {
	id, busy, fields := strconv.Itoa(i), "busy-"+strconv.Itoa(random.IntN(20)), map[string]int{"n": i}
	switch random.IntN(6) {
	case 0:
		return v.birp.Put("product", busy, fields)
	case 1:
		return v.birp.Put("stock_level", busy, fields)
	case 2:
		err := v.birp.Put("category", id, fields)
		v.birp.Flush()
		if random.IntN(2) == 0 {
			err = errors.Join(err, v.birp.Delete("category", id))
		}
		return err
	}
	return errors.Join(v.birp.Put("order", id, fields), v.birp.Step("order", id, "confirmed"))
}
