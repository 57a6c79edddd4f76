package doorloom_test

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/oncekit/oncekit/doorloom"
)

// tenants lists the accounts in the application's own table.
func tenants(ctx context.Context, db *sql.DB, baseURL string) (accounts []doorloom.Account, err error) {
	rows, err := db.QueryContext(ctx, `SELECT name, api_key, secret FROM tenants`)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var name, key, secret string
		if err := rows.Scan(&name, &key, &secret); err != nil {
			return nil, err
		}
		client, err := doorloom.NewClient(doorloom.Config{APIKey: key, BaseURL: baseURL})
		if err != nil {
			return nil, err
		}
		accounts = append(accounts, doorloom.Account{Name: name, Client: client, Secrets: []string{secret}})
	}
	return accounts, rows.Err()
}

// A scheduled job serves the tenants in a table: it catches them up, applies their events, and ends.
func ExampleReceiverConfig_accounts() {
	ctx := context.Background()
	_, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	_, err := db.Exec(`CREATE TABLE tenants AS SELECT 'lakeside' AS name, $1 AS api_key, $2 AS secret`, fake.APIKey, fake.Secret)
	exampleCheck(err)
	exampleCheck(fake.Block(1, "2026-10-30", "2026-10-31", 1))
	fake.Flush()

	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB:             db,
		Accounts:       func(ctx context.Context) ([]doorloom.Account, error) { return tenants(ctx, db, fake.URL) },
		OnAvailability: saveNights,
	})
	exampleCheck(err)
	exampleCheck(receiver.RunOnce(ctx))

	var nights int
	exampleCheck(db.QueryRow(`SELECT count(*) FROM nights WHERE account = 'lakeside'`).Scan(&nights))
	fmt.Println(nights, "nights")
	// Output: 2 nights
}
