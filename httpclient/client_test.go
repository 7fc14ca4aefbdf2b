package httpclient_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httpclient"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/redisstore"
)

func TestABadConfigIsNamed(t *testing.T) {
	target := func(t httpclient.Target) httpclient.Config {
		return httpclient.Config{Fallback: httpclient.FallbackConfig{Targets: []httpclient.Target{t}}}
	}
	for want, config := range map[string]httpclient.Config{
		"needs a TTL":       {Cache: httpclient.CacheConfig{MaxBytes: 1}},
		"MaxWait":           {Retry: httpclient.RetryConfig{MaxWait: -1}},
		"QueueSize":         {Pace: httpclient.PaceConfig{QueueSize: -1}},
		"the period":        {Pace: httpclient.PaceConfig{Limits: []sluice.Limit{{}}}},
		"the burst":         {Pace: httpclient.PaceConfig{Limits: []sluice.Limit{sluice.PerSecond(1).Burst(0)}}},
		"the store is nil":  {Pace: httpclient.PaceConfig{Store: (*redisstore.Store)(nil)}},
		"the URL must be":   target(httpclient.Target{URL: "api.example.com"}),
		"target 1: the URL": target(httpclient.Target{URL: "https://user:secret@a b"}),
		"user or password":  target(httpclient.Target{URL: "https://user:secret@example.com"}),
		"unknown API":       target(httpclient.Target{URL: "https://example.com", API: "claude"}),
		"line break":        target(httpclient.Target{URL: "https://example.com", APIKey: "secret\n"}),
	} {
		if _, err := httpclient.New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestClientsShareAStatedLimitThroughRedis(t *testing.T) {
	redis := redistest.Start(t)
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer api.Close()
	for i, want := range []error{nil, httpclient.ErrQueueTimeout} {
		store, err := redisstore.Open(t.Context(), redis.URL(), redisstore.WithTimeout(10*time.Second))
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		client, err := httpclient.New(httpclient.Config{Pace: httpclient.PaceConfig{Limits: []sluice.Limit{sluice.PerHour(1)}, Store: store}})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, api.URL, nil)
		resp, err := client.Do(req)
		if !errors.Is(err, want) {
			t.Fatalf("client %d: got %v, want %v", i, err, want)
		}
		if err == nil {
			resp.Body.Close()
		}
	}
}
