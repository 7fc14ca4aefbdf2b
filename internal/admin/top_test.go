package admin

import (
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/observe"
)

func wantClients(t *testing.T, list string, got []Client, want ...Client) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", list, got, want)
	}
}

func TestTopNamesClientsAndWhatRefusedThem(t *testing.T) {
	g := newRig(t, openAdmin+testPolicy)
	g.send(4, "/api/a", acme)
	g.monitor.top.nextMinute()
	g.send(1, "/api/a", acme)
	g.send(3, "/api/a", initech)
	g.send(2, "/login", "From: [2001:db8::7]", "X-API-Key: invented-secret-key")

	from := netip.MustParseAddr("192.0.2.1")
	refused := Client{
		Client: "acme", Plan: "pro", Requests: 5, Refused: 3, WouldRefuse: 1, Rule: "api", Limit: "36000s",
		Causes: []Cause{{"refused", "api", "36000s", 3, from}, {"shadow_refused", "trial", "36000s", 1, from}},
	}
	admitted := Client{
		Client: "initech", Plan: "free", Requests: 3, WouldRefuse: 2,
		Causes: []Cause{{"shadow_refused", "trial", "36000s", 2, from}},
	}
	stranger := Client{
		Client: "2001:db8::/64", Anonymous: true, Requests: 2, Refused: 1, Rule: "login", Limit: "36000s",
		Causes: []Cause{{"refused", "login", "36000s", 1, netip.MustParseAddr("2001:db8::7")}},
	}
	top := decode[Top](t, g.get("/v1/top?n=2"))
	wantClients(t, "busiest", top.Busiest, refused, admitted)
	wantClients(t, "most refused", top.MostRefused, refused, stranger)
	wantClients(t, "would refuse", top.WouldRefuse, admitted, refused)
}

func TestEachRefusalStaysWithItsCause(t *testing.T) {
	top := newTopClients()
	for range 2 {
		top.record(&observe.Record{Client: "acme", Outcome: observe.Refused, Rule: "api", Limit: "60s"})
		top.nextMinute()
	}
	top.record(&observe.Record{Client: "acme", Outcome: observe.Refused, Rule: "login", Limit: "1s"})
	top.record(&observe.Record{Client: "acme", Outcome: observe.Unavailable, Rule: "quota", Limit: "month"})
	wantClients(t, "most refused", top.top(5).MostRefused, Client{
		Client: "acme", Requests: 4, Refused: 4, Rule: "login", Limit: "1s",
		Causes: []Cause{
			{Outcome: "refused", Rule: "api", Limit: "60s", Count: 2},
			{Outcome: "refused", Rule: "login", Limit: "1s", Count: 1},
			{Outcome: "unavailable", Rule: "quota", Count: 1},
		},
	})
}

func TestAnAddressIsNotTheClientWhoseIDReadsTheSame(t *testing.T) {
	top := newTopClients()
	top.record(&observe.Record{Client: "10.0.0.1"})
	top.record(&observe.Record{Client: "10.0.0.1"})
	top.record(&observe.Record{AddressKey: "10.0.0.1"})
	wantClients(t, "busiest", top.top(5).Busiest, Client{Client: "10.0.0.1", Requests: 2}, Client{Client: "10.0.0.1", Anonymous: true, Requests: 1})
}

func TestAQuietClientThatIsRefusedShowsAmongBusyOnes(t *testing.T) {
	top := newTopClients()
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 50_000 {
				top.record(&observe.Record{Client: strconv.Itoa(i % 10_000)})
				if i%10_000 == 0 {
					top.record(&observe.Record{Client: "quiet", Outcome: observe.Refused})
					top.top(1)
				}
			}
		})
	}
	wg.Wait()
	wantClients(t, "most refused", top.top(5).MostRefused,
		Client{Client: "quiet", Requests: 20, Refused: 20, Causes: []Cause{{Outcome: "refused", Count: 20}}})
}

func TestLongNamesAreCutButCountedApart(t *testing.T) {
	top := newTopClients()
	long := "x" + strings.Repeat("é", 5000)
	top.record(&observe.Record{Client: long + "a"})
	top.record(&observe.Record{Client: long + "b"})
	cut := Client{Client: "x" + strings.Repeat("é", 127) + "…", Requests: 1}
	wantClients(t, "busiest", top.top(5).Busiest, cut, cut)
}
