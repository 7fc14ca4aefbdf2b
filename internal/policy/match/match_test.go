package match

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func compile(t testing.TB, s Spec) *Matcher {
	t.Helper()
	m, err := Compile(s)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func get(t testing.TB, escaped string) *Request {
	t.Helper()
	p, err := ParsePath(escaped)
	if err != nil {
		t.Fatalf("%s: %v", escaped, err)
	}
	return &Request{Method: "GET", Path: p}
}

func TestPathSpellings(t *testing.T) {
	for _, c := range []struct{ pattern, always, sometimes, never string }{
		{"/orders", "/orders /orders/ //orders /ORDERS /%6Frders /order%C5%BF",
			`/orders;v=1 /orders%2F /%2forders /orders%3Bx /orders\ /;x/orders /orders#x`, "/orders/1 /order /ordersx / /orders%"},
		{"/api/*", "/api /api/ /api/a/b /API//a /api/a%2Fb /api/a;b", `/api%2Fa /api;x/a /api%5Ca`, "/apix /x/api"},
		{"/api*", "/api /apix /api/a", "", "/ap /"},
		{"/a/b", "/a/b", "/a%2Fb /a;x%2Fy/b /a%2Fb;x%2Fy", "/a"},
		{"/users/{id}/posts", "/users/1/posts", "/users/a%2Fb/posts", "/users/posts /users/1/2/posts"},
		{"/Café", "/caf%C3%A9 /CAF%C3%89", "", "/cafe"},
		{"/", "/ //", "", "/a"},
		{"*", "/ /a/b *", "", ""},
		{"/.well-known/*", "/.well-known/a", "", "/well-known"},
	} {
		m := compile(t, Spec{Paths: []string{c.pattern}})
		for want, paths := range map[[2]bool]string{{true, true}: c.always, {true, false}: c.sometimes, {false, false}: c.never} {
			for p := range strings.FieldsSeq(paths) {
				r := get(t, p)
				if got := [2]bool{m.Any(r), m.All(r)}; got != want {
					t.Errorf("%s on %s: any, all = %v, want %v", c.pattern, p, got, want)
				}
			}
		}
	}
}

func TestDotSegmentsAreRejected(t *testing.T) {
	for p := range strings.FieldsSeq(`/. /a/.. /a/./b /a/%2e%2E/b /a/.%2e /a%2F..%2Fb /a/..;x/b /a\..\b /a/..%5Cb ../a`) {
		if _, err := ParsePath(p); !errors.Is(err, ErrDotSegment) {
			t.Errorf("%s: got %v", p, err)
		}
	}
	for p := range strings.FieldsSeq(`/... /a..b /.a /a.`) {
		get(t, p)
	}
}

func TestBadPatternsSayWhatToWrite(t *testing.T) {
	for pattern, want := range map[string]string{
		"api": `write "/api"`, "/a/*/b": "{name}", "/a?x=1": "query", "/a/{id}.json": "whole segment",
		"/{a}/{a}": "twice", "/a/../b": "leave it out", "/users/:id": "{id}", "/a/{rest...}": "write *",
	} {
		if _, err := CheckPath(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pattern, err, want)
		}
	}
}

func TestOtherConditions(t *testing.T) {
	internal := Spec{Headers: map[string][]string{"x-team": {"ops-*"}}}
	notInternal := Spec{Except: []Spec{internal}}
	gpt := Spec{Models: []string{"gpt-*-mini"}}
	for i, c := range []struct {
		spec Spec
		r    Request
		want bool
	}{
		{Spec{Methods: []string{"get"}}, Request{Method: "HEAD"}, true},
		{Spec{Methods: []string{"POST"}}, Request{Method: "post"}, true},
		{Spec{Methods: []string{"HEAD"}}, Request{Method: "GET"}, false},
		{Spec{Hosts: []string{"*.example.com"}}, Request{Host: "API.Example.com.:8443"}, true},
		{Spec{Hosts: []string{"*.example.com"}}, Request{Host: "example.com"}, false},
		{Spec{Hosts: []string{"[::1]"}}, Request{Host: "[::1]:80"}, true},
		{internal, Request{}, false},
		{internal, Request{Header: http.Header{"X-Team": {"web", "ops-1"}}}, true},
		{notInternal, Request{Header: http.Header{"X-Team": {"ops-1"}}}, false},
		{notInternal, Request{Header: http.Header{"X-Team": {"web", "ops-1"}}}, true},
		{gpt, Request{Model: "GPT-4o-mini"}, true},
		{gpt, Request{Model: "gpt-mini"}, false},
		{gpt, Request{ModelPending: true}, true},
		{Spec{Except: []Spec{gpt}}, Request{ModelPending: true}, true},
		{Spec{Except: []Spec{gpt}}, Request{Model: "gpt-5-mini"}, false},
	} {
		if got := compile(t, c.spec).Any(&c.r); got != c.want {
			t.Errorf("case %d: %+v on %+v = %v", i, c.spec, c.r, got)
		}
	}
}

func TestSpellingsShareAParam(t *testing.T) {
	m := compile(t, Spec{Paths: []string{"/me", "/users/{id}/*"}})
	for p := range strings.FieldsSeq("/users/ann /users/ANN/x /users/%61nn /users/ann;v=2/x /users/ann%2Fx") {
		if got := m.Param(get(t, p).Path, "id"); got != "ann" {
			t.Errorf("%s: id = %q", p, got)
		}
	}
}

func TestPathCovers(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a/*", "/a"}: true, {"/a/*", "/A/{x}/*"}: true, {"/{x}", "/b"}: true, {"/a*", "/ab/c"}: true,
		{"/a", "/a/*"}: false, {"/b", "/{x}"}: false, {"/a/*", "/a*"}: false, {"/a*", "/{x}"}: false, {"/a*", "/*"}: false,
	} {
		if got := PathCovers(pair[0], pair[1]); got != want {
			t.Errorf("%v = %v", pair, got)
		}
	}
}

// FuzzMatcher checks the index against the plain matcher, and both against
// what a server that decodes and cleans with the standard library would serve.
func FuzzMatcher(f *testing.F) {
	f.Add("/api/*", "/API%2Fv1;x//")
	f.Add("/users/{id}", "/users/a%2Fb")
	f.Add("/a*", "/ab/c")
	f.Add("/a/b", "//a/%62/")
	f.Fuzz(func(t *testing.T, pattern, escaped string) {
		m, errPattern := Compile(Spec{Paths: []string{pattern}})
		p, errPath := ParsePath(escaped)
		if errPattern != nil || errPath != nil {
			return
		}
		r := &Request{Path: p}
		if found := NewIndex([]*Matcher{m}).Find(nil, r); slices.Contains(found, 0) != m.Any(r) {
			t.Errorf("the index found %v, Any is %v", found, m.Any(r))
		}
		if m.All(r) && !m.Any(r) {
			t.Error("every reading matches, yet none does")
		}
		served, err := url.PathUnescape(escaped)
		if err != nil || strings.ContainsAny(served, `%\{}*?#:`) {
			return
		}
		if exact := compile(t, Spec{Paths: []string{path.Clean("/" + served)}}); !exact.Any(r) {
			t.Errorf("a rule for %q misses it", served)
		}
	})
}
