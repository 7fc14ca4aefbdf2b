package match

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
)

func TestIndexFindsWhatEachMatcherWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(choices ...string) (chosen []string) {
		for range random.IntN(3) {
			chosen = append(chosen, choices[random.IntN(len(choices))])
		}
		return chosen
	}
	one := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 200 {
		matchers := make([]*Matcher, 1+random.IntN(30))
		for i := range matchers {
			spec := Spec{
				Paths:   some("/*", "/a", "/a/*", "/{x}/b", "/b*"),
				Hosts:   some("a.test", "*.test", "A.*", "*", "*.a.*", "b.test:80"),
				Headers: map[string][]string{},
			}
			for _, name := range some("x-a", "X-B") {
				spec.Headers[name] = some("", "1", "12", "1*", "*2", "*", "*2*", "1*3")
			}
			matchers[i] = compile(t, spec)
		}
		index := NewIndex(matchers)
		for range 50 {
			r := get(t, one("/", "/a", "/a/b", "/a%2Fb", "/bc"))
			r.Host = one("", "a.test", "A.test.:8080", "b.test", "c.a.other")
			r.Header = http.Header{"X-A": some("", "1", "12", "123"), "X-B": some("2", "1", "13")}
			var want []int
			for i, m := range matchers {
				if m.Any(r) {
					want = append(want, i)
				}
			}
			if got := index.Find(nil, r); !slices.Equal(got, want) {
				t.Fatalf("%+v: got %v, want %v", r, got, want)
			}
		}
	}
}

// tenantSpecs are ways to give each of many tenants a rule. Tenant 7 sends tenantRequest.
func tenantSpecs() map[string]func(n int) Spec {
	return map[string]func(int) Spec{
		"path":        func(n int) Spec { return Spec{Paths: []string{fmt.Sprintf("/api/t%d/*", n)}} },
		"host":        func(n int) Spec { return Spec{Hosts: []string{fmt.Sprintf("www.t%d.test", n)}} },
		"subdomains":  func(n int) Spec { return Spec{Hosts: []string{fmt.Sprintf("*.t%d.test", n)}} },
		"host prefix": func(n int) Spec { return Spec{Hosts: []string{fmt.Sprintf("w*.t%d.test", n)}} },
		"header":      func(n int) Spec { return Spec{Headers: map[string][]string{"X-Tenant": {fmt.Sprintf("t%d-eu", n)}}} },
		"header name": func(n int) Spec { return Spec{Headers: map[string][]string{fmt.Sprintf("X-T%d", n): nil}} },
		"header prefix beside shared conditions": func(n int) Spec {
			return Spec{
				Paths:   []string{"/api/*"},
				Hosts:   []string{"*.test"},
				Headers: map[string][]string{"X-Stage": {"live"}, "X-Tenant": {fmt.Sprintf("t%d-*", n)}},
			}
		},
	}
}

func tenantRequest(t testing.TB) *Request {
	r := get(t, "/api/t7/orders")
	r.Host = "www.t7.test"
	r.Header = http.Header{"X-Stage": {"live"}, "X-Tenant": {"t7-eu"}, "X-T7": {"1"}}
	return r
}

func indexOfTenants(t testing.TB, spec func(int) Spec) *Index {
	matchers := make([]*Matcher, 10_000)
	for n := range matchers {
		matchers[n] = compile(t, spec(n))
	}
	return NewIndex(matchers)
}

func TestIndexTriesOnlyTheMatchersOfOneTenant(t *testing.T) {
	for name, spec := range tenantSpecs() {
		if tried := indexOfTenants(t, spec).candidates(nil, tenantRequest(t)); !slices.Equal(tried, []int{7}) {
			t.Errorf("by %s: tried %d matchers", name, len(tried))
		}
	}
}

func BenchmarkIndexOf10000(b *testing.B) {
	for name, spec := range tenantSpecs() {
		b.Run(name, func(b *testing.B) {
			index, r := indexOfTenants(b, spec), tenantRequest(b)
			var found []int
			for b.Loop() {
				found = index.Find(found, r)
			}
		})
	}
}
