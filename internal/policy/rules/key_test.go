package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/policy/rules"
)

func keyedBy(t *testing.T, key string) *site {
	return newSite(t, listedClients+fmt.Sprintf(`rules: [{name: r, match: {paths: ["/users/{id}/*"]}, key: %s, limits: 1/h}]`, key))
}

func TestKeyParts(t *testing.T) {
	const multipart = "Content-Type: multipart/form-data; boundary=b"
	type requests = [][]string
	for key, c := range map[string]struct{ same, other requests }{
		"ip": {
			requests{{"GET /users/1", "Peer: [2001:db8::1]"}, {"GET /users/2", "Peer: [2001:db8::2]", "X-Forwarded-For: 1.2.3.4"}},
			requests{{"GET /users/1", "Peer: [2001:db8:0:1::1]"}},
		},
		"global":   {requests{{"GET /users/1"}, {"GET /users/2", "Peer: 198.51.100.1"}}, nil},
		"method":   {requests{{"GET /users/1"}, {"HEAD /users/1"}}, requests{{"POST /users/1"}}},
		"host":     {requests{{"GET http://a.test/users/1"}, {"GET http://A.test.:80/users/1"}}, requests{{"GET http://b.test/users/1"}}},
		"path":     {requests{{"GET /users/a"}, {"GET //Users/%41/;x?y"}}, requests{{"GET /users/a/b"}}},
		"param:id": {requests{{"GET /users/a/x"}, {"GET /users/A;1/y"}, {"GET /users/a#b"}}, requests{{"GET /users/b/x"}}},
		"header:X-Team": {
			requests{{"GET /users/1"}, {"GET /users/1", "X-Team: "}},
			requests{{"GET /users/1", "Peer: 198.51.100.1"}, {"GET /users/1", "X-Team: 192.0.2.1"}, {"GET /users/1", "X-Team: ip:9:192.0.2.1"},
				{"GET /users/1", "X-Team: " + strings.Repeat("x", 999) + "a"}, {"GET /users/1", "X-Team: " + strings.Repeat("x", 999) + "b"}},
		},
		"query:k":  {requests{{"GET /users/1?k=a+b"}, {"GET /users/1?k=a+b#x"}, {"GET /users/1?x=%zz&%6B=a%20b&k=a+b"}}, requests{{"GET /users/1?k=c"}}},
		"cookie:s": {requests{{"GET /users/1", "Cookie: s=1"}, {"GET /users/1", "Cookie: t=2; s=1"}}, requests{{"GET /users/1", "Cookie: s=2"}}},
		"json:user.email": {
			requests{
				{`POST /users/1 {"user":{"email":"ann@x"}}`}, {`POST /users/1  { "USER": {"Em\u0061il": " ANN@x\t"}} junk`},
				{"POST /users/1 \uFEFF" + `{"user":{"email":"ann@x"}}`},
			},
			requests{{`POST /users/1 {"user":{"email":"bob@x"}}`}, {`POST /users/1 {"user":{"email":7}}`}, {`POST /users/1 not json`}},
		},
		"json:to.1": {requests{{`POST /users/1 {"to":["a","b"]}`}, {`POST /users/1 {"to":["c","B"]}`}}, requests{{`POST /users/1 {"to":["a","c"]}`}}},
		"form:email": {
			requests{
				{"POST /users/1 email=ann%40x&password=1"}, {"POST /users/1 password=2&email=+Ann@X"}, {"POST /users/1?email=ann@x"},
				{"POST /users/1 --b\r\nContent-Disposition: form-data; name=\"email\"\r\n\r\nann@x\r\n--b--\r\n", multipart},
			},
			requests{{"POST /users/1 email=bob@x"}, {"POST /users/1"}},
		},
		"[header:A, header:B]": {
			requests{{"GET /users/1", "A: x", "B: yz"}, {"GET /users/1", "B: yz", "A: x"}},
			requests{{"GET /users/1", "A: xy", "B: z"}, {"GET /users/1", "A: xheader:2:yz"}},
		},
	} {
		t.Run(key, func(t *testing.T) {
			s := keyedBy(t, key)
			for _, r := range append(c.other, c.same[0]) {
				body := append(strings.SplitN(r[0], " ", 3), "")[2]
				if got := s.expect(200, r[0], r[1:]...).Body.String(); got != body {
					t.Errorf("the API got %q, want %q", got, body)
				}
			}
			for _, r := range c.same {
				s.expect(429, r[0], r[1:]...)
			}
		})
	}
}

func TestAmbiguousKeysAreRefusedAndCostNothing(t *testing.T) {
	padded := func(size int) string { return "POST /users/1 " + `{"a":"x"}` + strings.Repeat(" ", size-9) }
	s := keyedBy(t, "json:a")
	s.expect(400, `POST /users/1 {"a":"x","A":"y"}`)
	s.expect(400, `POST /users/1 {"a":["x"]}`)
	s.expect(415, `POST /users/1 x`, "Content-Encoding: gzip")
	for _, wide := range []struct{ mark, before, after string }{
		{"", "", "\x00"}, {"", "\x00", ""}, {"\xff\xfe", "", "\x00"}, {"\xfe\xff", "\x00", ""}, {"\xff\xfe\x00\x00", "", "\x00\x00\x00"},
	} {
		body := wide.mark
		for _, c := range ` {"a":"x"}` {
			body += wide.before + string(c) + wide.after
		}
		s.expect(415, "POST /users/1 "+body)
	}
	s.expect(413, padded(rules.MaxKeyBody+1))
	chunked := newRequest(padded(rules.MaxKeyBody + 1))
	chunked.ContentLength = -1
	if p := s.Current().Admit(t.Context(), new(httpdoor.Describe(s.Current(), chunked))).Refusal; p == nil || p.Code != "BODY_TOO_LARGE" {
		t.Errorf("a long body of unknown length: %+v", p)
	}
	s.admits(1, padded(rules.MaxKeyBody))
	s.admits(1, "POST /users/1")

	s = keyedBy(t, "[form:a, query:b, header:C]")
	s.expect(400, "POST /users/1 a=x&a=y")
	s.expect(400, "POST /users/1?a=y a=x")
	s.expect(400, "POST /users/1 --b\r\nbroken", "Content-Type: multipart/form-data; boundary=b")
	s.expect(400, "POST /users/1?b=1&b=2")
	s.expect(400, "POST /users/1", "C: 1", "C: 2")
}

func TestNamedKeysReachTheCountsOfRequests(t *testing.T) {
	for _, c := range []struct {
		parts   string
		key     rules.Key
		request []string
	}{
		{"client", rules.Key{"": "ann"}, []string{"GET /users/1", asAnn}},
		{"client", rules.Key{"client": "192.0.2.1"}, []string{"GET /users/1"}},
		{"ip", rules.Key{"": "2001:db8::/64"}, []string{"GET /users/1", "Peer: [2001:db8::9]"}},
		{"[ip, client]", rules.Key{"ip": "192.0.2.1"}, []string{"GET /users/1"}},
		{"global", nil, []string{"GET /users/1"}},
		{"json:email", rules.Key{"": "Ann@x"}, []string{`POST /users/1 {"email":"ann@X"}`}},
		{"[tenant, path, header:X-A]", rules.Key{"path": "/Users/1/", "tenant": "acme", "header:x-a": "1"}, []string{"GET /users/1", asBob, "X-A: 1"}},
	} {
		s := keyedBy(t, c.parts)
		s.admits(1, c.request[0], c.request[1:]...)
		if usage, _, p := s.Current().Usage(t.Context(), "r", c.key, ""); p != nil || *usage[0].Remaining != 0 {
			t.Fatalf("%s: usage %+v, %+v", c.parts, usage, p)
		}
		if p := s.Current().ResetKey(t.Context(), "r", c.key); p != nil {
			t.Fatal(p)
		}
		s.admits(1, c.request[0], c.request[1:]...)
	}
}

func TestNamedCallsFindThePlanOrSayWhatIsWrong(t *testing.T) {
	s := newSite(t, listedClients+`
rules:
  - {name: api, key: client, plans: {anonymous: 1/h, free: 2/h, pro: 3/d, top: unlimited}}
  - {name: pair, key: [ip, client], match: {paths: /pair}, limits: 1/h}`)
	for _, c := range []struct{ id, plan, want string }{{"bob", "", "pro"}, {"bob", "free", "free"}, {"nobody", "", "anonymous"}, {"eve", "", "top"}} {
		if _, plan, p := s.Current().Usage(t.Context(), "api", rules.Key{"": c.id}, c.plan); p != nil || plan != c.want {
			t.Errorf("%+v: plan %q, %+v", c, plan, p)
		}
	}
	for _, c := range []struct {
		rule, plan string
		key        rules.Key
		want       string
	}{
		{"apis", "", rules.Key{"": "ann"}, "no rule"},
		{"api", "gold", rules.Key{"": "ann"}, "no plan"},
		{"api", "", nil, "one string"},
		{"pair", "", rules.Key{"": "ann"}, "ip, client"},
		{"pair", "", rules.Key{"client": "ann"}, "ip, client"},
		{"pair", "", rules.Key{"ip": "ann", "client": "ann"}, "by address"},
	} {
		if _, _, p := s.Current().Usage(t.Context(), c.rule, c.key, c.plan); p == nil || !strings.Contains(p.Message, c.want) {
			t.Errorf("%+v: got %+v", c, p)
		}
	}
}
