package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/google/uuid"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/conversations"
	"github.com/openai/openai-go/v3/option"
	"github.com/stripe/stripe-go/v85"

	"github.com/oncekit/oncekit/doolae"
)

const (
	billRoom  = "room_4d1e9b20"
	billMonth = "2026-10"
)

// A writer creates one bill under a fresh key, and returns its id.
type writer func(context.Context) (string, error)

type billParams struct {
	RoomID string `json:"room_id"`
	Month  string `json:"month"`
}

// bill has what oncekit decodes of the reply.
type bill struct {
	ID string `json:"id"`
}

func oncekitWriter(baseURL string) (writer, error) {
	month, err := doolae.ParseMonth(billMonth)
	if err != nil {
		return nil, err
	}
	client, err := doolae.NewClient(doolae.Config{APIKey: apiKey, BaseURL: baseURL})
	return func(ctx context.Context) (string, error) {
		created, err := client.Bills.Create(ctx, doolae.BillParams{RoomID: billRoom, Month: month})
		return created.ID, err
	}, err
}

// stripeWriter makes the call that each generated method makes, with types of
// the bill's own size. stripe-go adds the key.
func stripeWriter(baseURL string) (writer, error) {
	type params struct {
		stripe.Params `form:"*"`
		RoomID        string `form:"room_id"`
		Month         string `form:"month"`
	}
	backend := stripe.GetBackendWithConfig(stripe.APIBackend, &stripe.BackendConfig{URL: &baseURL})
	return func(ctx context.Context) (string, error) {
		var created struct {
			stripe.APIResource
			bill
		}
		err := backend.Call(http.MethodPost, "/v1/bills", apiKey, &params{stripe.Params{Context: ctx}, billRoom, billMonth}, &created)
		return created.ID, err
	}, nil
}

// stripeGeneratedWriter sends the bill's two values through a generated method.
func stripeGeneratedWriter(baseURL string) (writer, error) {
	client := stripe.NewClient(apiKey, stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{URL: &baseURL})))
	return func(ctx context.Context) (string, error) {
		created, err := client.V1InvoiceItems.Create(ctx, &stripe.InvoiceItemCreateParams{Customer: new(billRoom), Description: new(billMonth)})
		return created.ID, err
	}, nil
}

func openaiClient(baseURL string) openai.Client {
	return openai.NewClient(option.WithBaseURL(baseURL+"/v1/"), option.WithAPIKey(apiKey))
}

// openaiKey is needed because openai-go makes no key of its own.
func openaiKey() option.RequestOption { return option.WithHeader("Idempotency-Key", uuid.NewString()) }

// openaiWriter uses openai-go's call for an endpoint that it has no method for.
func openaiWriter(baseURL string) (writer, error) {
	client := openaiClient(baseURL)
	return func(ctx context.Context) (string, error) {
		var created bill
		err := client.Post(ctx, "bills", billParams{billRoom, billMonth}, &created, openaiKey())
		return created.ID, err
	}, nil
}

// openaiGeneratedWriter sends the bill's two values through a generated method.
func openaiGeneratedWriter(baseURL string) (writer, error) {
	client := openaiClient(baseURL)
	return func(ctx context.Context) (string, error) {
		params := conversations.ConversationNewParams{Metadata: openai.Metadata{"room_id": billRoom, "month": billMonth}}
		created, err := client.Conversations.New(ctx, params, openaiKey())
		if err != nil {
			return "", err
		}
		return created.ID, nil
	}, nil
}

func pooledClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}
}

func bareWriter(baseURL string) (writer, error) {
	client, url := pooledClient(), baseURL+"/v1/bills"
	return func(ctx context.Context) (string, error) {
		body, err := json.Marshal(billParams{billRoom, billMonth})
		if err != nil {
			return "", err
		}
		return postBill(ctx, client, url, uuid.NewString(), body)
	}, nil
}

// postBill makes a keyed write with net/http alone, and returns the bill's id.
func postBill(ctx context.Context, client *http.Client, url, key string, body []byte) (string, error) {
	header := http.Header{"Authorization": {"Bearer " + apiKey}, "Content-Type": {"application/json"}, "Idempotency-Key": {key}}
	reply, err := post(ctx, client, url, header, body)
	if err != nil {
		return "", err
	}
	var created bill
	err = json.Unmarshal(reply, &created)
	return created.ID, err
}

// post returns the body of a 200.
func post(ctx context.Context, client *http.Client, url string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	return reply, wantOK(response.StatusCode, reply)
}
