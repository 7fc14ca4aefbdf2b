package promlimit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/promlimit"
)

func Example() {
	metrics := promlimit.New()
	registry := prometheus.NewRegistry() // serve it with promhttp.HandlerFor
	registry.MustRegister(metrics)

	store := sluice.NewMemoryStore(0)
	metrics.CountKeys(store)
	limiter, err := sluice.New("api", sluice.PerHour(2), sluice.WithStore(store), sluice.WithObserver(metrics.Observer()))
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		if _, err := limiter.Allow(context.Background(), "alice"); err != nil {
			log.Fatal(err)
		}
	}

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "sluice_requests_total" {
			for _, series := range family.GetMetric() {
				fmt.Println(series.GetLabel()[0].GetValue(), series.GetCounter().GetValue())
			}
		}
	}
	// Output:
	// allowed 2
	// delayed 0
	// refused 1
	// unavailable 0
}
