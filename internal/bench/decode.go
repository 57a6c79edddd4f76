package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stripe/stripe-go/v85"
	"github.com/stripe/stripe-go/v85/webhook"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
)

func decodeJobs(s settings) (jobs []job) {
	const sequence = 1042
	sizes := map[feed]int{small: s.pick(20_000, 8_000), large: s.pick(2_000, 800)}
	for _, f := range feeds {
		n, event, want := sizes[f], f.availability(sequence), int64(sequence*f.nights)
		us := decoding(ours, n, want, doorloomDecoder(event.body()))
		jobs = append(jobs, job{rounds: s.pick(11, 7), rows: []row{
			compare("decode/"+f.name+"/standard-webhooks", target{faster, 2}, us,
				decoding("standard-webhooks", n, want, standardDecoder(event.body(), availabilityChecksum))),
			compare("decode/"+f.name+"/stripe", target{faster, 5}, us, decoding("stripe-go", n, want, stripeDecoder(event))),
		}})
	}
	beside := func(name string, n int, want int64, us, peer newDecoder) {
		jobs = append(jobs, single(name, target{faster, 2}, decoding(ours, n, want, us), decoding("standard-webhooks", n, want, peer)))
	}
	for _, f := range feeds {
		body := f.availability(sequence).sortedBody()
		beside("decode/"+f.name+"/sorted-keys", sizes[f], int64(sequence*f.nights), doorloomDecoder(body), standardDecoder(body, availabilityChecksum))
	}
	rates := large.rates(sequence).body()
	beside("decode/rates", sizes[large], int64(sequence*large.nights), doorloomDecoder(rates),
		standardDecoder(rates, func(e *peerEvent[peerRates]) int64 { return e.Sequence * int64(len(e.Data.Dates)) }))
	product := birpEvent(1, "product.updated", appendProduct(nil, sequence))
	beside("decode/birp", sizes[small], sequence, birpDecoder(product), standardDecoder(product, func(e *peerProductEvent) int64 { return e.Data.ID }))
	return jobs
}

type (
	// A decoder verifies and decodes its webhook, and returns a checksum of the result.
	decoder    func() (int64, error)
	newDecoder func() (decoder, error)
)

func decoding(name string, n int, want int64, prepare newDecoder) *side {
	return &side{name: name, n: n, run: func(ctx context.Context, n int) (sample, error) {
		decode, err := prepare()
		if err != nil {
			return nil, err
		}
		return timed(ctx, n, func(context.Context) error {
			var sum int64
			for range n {
				got, err := decode()
				if err != nil {
					return err
				}
				sum += got
			}
			return expect("checksum", sum, want*int64(n))
		})
	}}
}

func newVerifier() (doorloom.Verifier, error) {
	return doorloom.NewVerifier(doorloom.VerifierConfig{Secrets: []string{secret}})
}

func doorloomDecoder(body []byte) newDecoder {
	return func() (decoder, error) {
		verify, err := newVerifier()
		header := signed(doorloomHeader, body).header
		return func() (int64, error) {
			if err := verify(header, body); err != nil {
				return 0, err
			}
			event, err := doorloom.ParseEvent(body)
			switch e := event.(type) {
			case doorloom.AvailabilityChanged:
				return e.Sequence * int64(len(e.Dates)), err
			case doorloom.RatesChanged:
				return e.Sequence * int64(len(e.Dates)), err
			}
			return 0, err
		}, err
	}
}

func birpDecoder(body []byte) newDecoder {
	return func() (decoder, error) {
		verify, err := birp.NewVerifier(birp.VerifierConfig{Secrets: []string{secret}})
		header := signed(birpHeader, body).header
		return func() (int64, error) {
			if err := verify(header, body); err != nil {
				return 0, err
			}
			event, err := birp.ParseEvent(header, body)
			if err != nil {
				return 0, err
			}
			var product record
			err = event.Decode(&product)
			return product.ID, err
		}, err
	}
}

type peerProductEvent struct {
	ID         string    `json:"id"`
	Type       string    `json:"type"`
	OccurredAt time.Time `json:"occurred_at"`
	Data       struct {
		record
		UpdatedAt time.Time `json:"updated_at"`
	} `json:"data"`
}

func availabilityChecksum(e *peerEvent[peerAvailability]) int64 {
	return e.Sequence * int64(len(e.Data.Dates))
}

// standardDecoder is told the event's type, and so decodes in one pass.
func standardDecoder[E any](body []byte, checksum func(*E) int64) newDecoder {
	return func() (decoder, error) {
		hook, err := standardwebhooks.NewWebhookRaw([]byte(secret))
		if err != nil {
			return nil, err
		}
		id, now, header := eventID(1), time.Now(), http.Header{}
		signature, err := hook.Sign(id, now, body)
		header.Set(standardwebhooks.HeaderWebhookID, id)
		header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
		return func() (int64, error) {
			if err := hook.Verify(body, header); err != nil {
				return 0, err
			}
			var event E
			err := json.Unmarshal(body, &event)
			return checksum(&event), err
		}, err
	}
}

// stripeDecoder has the same members in the least envelope that stripe-go takes.
func stripeDecoder(p parts) newDecoder {
	const name = "Stripe-Signature"
	return func() (decoder, error) {
		d := signed(name, fmt.Appendf(nil,
			`{"id":"%s","object":"event","api_version":"%s","type":"%s","data":{"object":{"sequence":%d,"property":%s,"window":%s,%s}}}`,
			p.id, stripe.APIVersion, p.kind, p.sequence, p.property, p.window, p.data))
		return func() (int64, error) {
			event, err := webhook.ConstructEvent(d.body, d.header.Get(name), secret)
			if err != nil {
				return 0, err
			}
			var data struct {
				peerScope
				peerAvailability
			}
			err = json.Unmarshal(event.Data.Raw, &data)
			return data.Sequence * int64(len(data.Dates)), err
		}, nil
	}
}
