package doolae_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

// moveIn is the manual's recipe for a job that may be rerun.
func moveIn(ctx context.Context, client *doolae.Client, roomIDs map[string]string, propertyID, number string, tenant map[string]string) error {
	if roomIDs[number] == "" {
		key := doolae.KeyFor("room", propertyID, number)
		room, err := client.Rooms.Create(ctx, propertyID, map[string]string{"number": number}, doolae.WithKey(key))
		if err != nil {
			return err
		}
		roomIDs[number] = room.ID
	}
	_, err := client.Tenants.Create(ctx, roomIDs[number], tenant)
	if errors.Is(err, doolae.ErrRoomOccupied) {
		return nil
	}
	return err
}

func TestRerunAfterACrashBetweenARoomAndItsTenantAddsTheTenant(t *testing.T) {
	for name, c := range map[string]struct {
		stored bool
		pause  time.Duration
	}{"before the id was stored": {false, 23 * time.Hour}, "after it was": {true, 72 * time.Hour}} {
		t.Run(name, func(t *testing.T) {
			clock := doolaetest.NewClock(time.Now())
			fake := doolaetest.NewServer(doolaetest.Config{Clock: clock})
			defer fake.Close()
			client, err := doolae.NewClient(doolae.Config{APIKey: fake.APIKey, BaseURL: fake.URL, Clock: clock})
			require.NoError(t, err)
			roomIDs := map[string]string{}
			run := func() error {
				return moveIn(t.Context(), client, roomIDs, "property_1", "101", map[string]string{"name": "Nok"})
			}

			fake.Inject(doolaetest.Fault{Kind: doolaetest.Drop, Path: "/v1/rooms", Times: -1})
			require.Error(t, run())
			fake.ClearFaults()
			if !c.stored {
				clear(roomIDs)
			}
			clock.Advance(c.pause)

			require.NoError(t, run())
			require.NoError(t, run())
			rooms, tenants := fake.Records(doolaetest.Rooms), fake.Records(doolaetest.Tenants)
			require.Len(t, rooms, 1)
			require.Len(t, tenants, 1)
			require.Contains(t, string(tenants[0].JSON), rooms[0].ID)
		})
	}
}
