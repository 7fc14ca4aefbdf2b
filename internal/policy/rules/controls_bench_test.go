package rules_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/policy/controls"
	"github.com/sluice/sluice/internal/policy/identity"
	"github.com/sluice/sluice/internal/policy/rules"
)

// addControls makes n controls: half block a range, a quarter block a client,
// and a quarter override a client's limits.
func addControls(table *controls.Table, from, n int) {
	for i := from; i < from+n; i++ {
		id := "controlled-" + strconv.Itoa(i)
		c := &controls.Control{ID: id, Kind: controls.Block, Sequence: int64(i)}
		switch i % 4 {
		case 0:
			c.Kind, c.Rule, c.Limits = controls.Override, "api", []string{"2000000/m"}
			c.Counted = fmt.Sprintf("client:%d:%s", len(id), id)
		case 1:
			c.Client = id
		default:
			c.Address = fmt.Sprintf("%d.%d.%d.0/25", 11+i>>16, i>>8&255, i&255)
		}
		table.Apply(c, time.Now())
	}
}

// BenchmarkControls decides for 1,024 clients whose addresses lie between the
// blocked ranges. Under "overridden" each of them has an override.
func BenchmarkControls(b *testing.B) {
	for _, c := range []struct {
		name, clients string
		controls      int
	}{{"none", "other-client-", 0}, {"controls=100000", "other-client-", 100_000}, {"controls=100000,overridden", "controlled-", 100_000}} {
		b.Run(c.name, func(b *testing.B) {
			s := newSite(b, "rules: [{name: api, key: client, limits: 1000000/m}]")
			addControls(s.Controls(), 0, c.controls)
			requests := make([]rules.Request, 1024)
			for i := range requests {
				addr := netip.AddrFrom4([4]byte{11, byte(i >> 2), byte(i * 7), 200})
				requests[i] = rules.Request{Method: "GET", Path: "/", Addr: addr, Client: &identity.Client{ID: c.clients + strconv.Itoa(i*64), Tenant: "t"}}
			}
			g, ctx := s.Current(), b.Context()
			for i := 0; b.Loop(); i++ {
				a := g.Admit(ctx, &requests[i%len(requests)])
				if a.Refusal != nil || a.Shared.Hits[0].Tier.Override != (c.clients == "controlled-") {
					b.Fatalf("%+v, %+v", a.Refusal, a.Shared.Hits)
				}
				a.Finish(ctx, http.StatusOK)
			}
		})
	}
}

// BenchmarkOneMoreControl adds a control to 100,000.
func BenchmarkOneMoreControl(b *testing.B) {
	table := new(controls.Table)
	addControls(table, 0, 100_000)
	for i := 0; b.Loop(); i++ {
		addControls(table, 100_000+i%1000, 1)
	}
}
