package admin

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice"
)

func TestTopNamesClientsAndWhatRefusedThem(t *testing.T) {
	g := newRig(t, openAdmin+testPolicy)
	g.send(4, "/api/a", acme)
	g.monitor.top.nextMinute()
	g.send(1, "/api/a", acme)
	g.send(3, "/api/a", initech)
	g.send(2, "/login", "From: [2001:db8::7]", "X-API-Key: invented-secret-key")

	refused := Client{Client: "acme", Plan: "pro", Requests: 5, Refused: 3, Rule: "api", Limit: "36000s"}
	stranger := Client{Client: "2001:db8::/64", Requests: 2, Refused: 1, Rule: "login", Limit: "36000s"}
	top := decode[Top](t, g.get("/v1/top?n=2"))
	if want := []Client{refused, {Client: "initech", Plan: "free", Requests: 3}}; !slices.Equal(top.Busiest, want) {
		t.Errorf("busiest: got %+v, want %+v", top.Busiest, want)
	}
	if want := []Client{refused, stranger}; !slices.Equal(top.MostRefused, want) {
		t.Errorf("most refused: got %+v, want %+v", top.MostRefused, want)
	}
}

func TestAQuietClientThatIsRefusedShowsAmongBusyOnes(t *testing.T) {
	top := newTopClients()
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 50_000 {
				top.record(sluice.RequestEvent{Client: strconv.Itoa(i % 10_000)})
				if i%10_000 == 0 {
					top.record(sluice.RequestEvent{Client: "quiet", Outcome: sluice.EventRefused})
					top.top(1)
				}
			}
		})
	}
	wg.Wait()
	if got, want := top.top(5).MostRefused, []Client{{Client: "quiet", Requests: 20, Refused: 20}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLongNamesAreCutButCountedApart(t *testing.T) {
	top, long := newTopClients(), "x"+strings.Repeat("é", 5000)
	top.record(sluice.RequestEvent{Client: long + "a"})
	top.record(sluice.RequestEvent{Client: long + "b"})
	cut := Client{Client: "x" + strings.Repeat("é", 127) + "…", Requests: 1}
	if got := top.top(5).Busiest; !slices.Equal(got, []Client{cut, cut}) {
		t.Errorf("got %+v", got)
	}
}
