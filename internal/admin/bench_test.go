package admin

import (
	"log/slog"
	"net/netip"
	"testing"

	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/rules"
)

// BenchmarkMonitor shows the time that a monitor adds to one decision, which is
// too little to tell from noise in the throughput of a gateway.
func BenchmarkMonitor(b *testing.B) {
	p, err := config.Parse("policy.yaml", []byte("rules: [{name: api, limits: [1000000/s]}]"), config.Options{})
	if err != nil {
		b.Fatal(err)
	}
	monitor := NewMonitor(slog.Default())
	monitored := rules.Options{Observer: monitor.Observer(), Sinks: []observe.Sink{monitor}}
	for name, options := range map[string]rules.Options{"without": {}, "with": monitored} {
		b.Run(name, func(b *testing.B) {
			enforcer, err := rules.Open(b.Context(), p, options)
			if err != nil {
				b.Fatal(err)
			}
			defer enforcer.Close()
			b.ReportAllocs()
			for i := 0; b.Loop(); i = (i + 1) % 5000 {
				addr := netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})
				a := enforcer.Current().Admit(b.Context(), &rules.Request{Method: "GET", Path: "/", Addr: addr, Peer: addr})
				if a.Refusal != nil {
					b.Fatal(a.Refusal.Message)
				}
				a.Finish(b.Context(), 0)
			}
		})
	}
}
