package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
)

// Search says what a text may stand for.
func (c *Remote) Search(ctx context.Context, text string) (*Matches, error) {
	found := new(Matches)
	return found, c.getRecords(ctx, "v1/search", url.Values{"q": {text}}, found, func() bool { return found.Matches != nil })
}

// Customer gathers one client, tenant or address. plan may be empty.
func (c *Remote) Customer(ctx context.Context, kind, id, plan string) (*Customer, error) {
	folders := map[string]string{KindClient: "v1/clients/", KindTenant: "v1/tenants/", KindAddress: "v1/addresses/"}
	customer := new(Customer)
	return customer, c.getRecords(ctx, folders[kind]+url.PathEscape(id), url.Values{"plan": {plan}}, customer, func() bool { return customer.Rules != nil })
}

// Purge drops cached answers about API keys.
func (c *Remote) Purge(ctx context.Context, wanted PurgeRequest) (*Purged, error) {
	body, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	purged := new(Purged)
	return purged, c.send(ctx, exchange{
		method:   http.MethodPost,
		target:   c.base.JoinPath("v1/purge"),
		body:     body,
		timeout:  remoteTimeout,
		answer:   purged,
		isAnswer: func() bool { return purged.Purged != nil },
	})
}
