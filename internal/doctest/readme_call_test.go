package doctest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

func TestReadmesCallMakesOneBillThroughALostReply(t *testing.T) {
	fake := doolaetest.NewServer(doolaetest.Config{})
	defer fake.Close()
	fake.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit})
	ctx := t.Context()
	october, err := doolae.ParseMonth("2026-10")
	require.NoError(t, err)
	client, err := doolae.NewClient(doolae.Config{APIKey: fake.APIKey, BaseURL: fake.URL})
	require.NoError(t, err)

	bill, err := client.Bills.Create(ctx, doolae.BillParams{RoomID: "room_1", Month: october})

	require.NoError(t, err)
	require.NotEmpty(t, bill.ID)
	require.Len(t, fake.Records(doolaetest.Bills), 1)
}
