package config

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/sluice/sluice/internal/algorithm"
)

const (
	oneRule = "rules: [{name: api, limits: [10/s]}]\n"
	secret  = "hunter2-0123456789-0123456789-0123456789"

	everything = `
listen: 127.0.0.1:8080
upstream: http://127.0.0.1:3000/?key=${SECRET}
trusted_proxies: [10.0.0.0/8]
skip: {paths: [/healthz], headers: {X-Internal: "${SECRET}"}}
admin: {listen: "0.0.0.0:9090", token: "${SECRET}"}
decide: {listen: "127.0.0.1:8081", envoy: "127.0.0.1:8082", token: "${SECRET}"}
store: {url: "redis://:${SECRET}@127.0.0.1:6379", on_failure: open, instances: 3, key_secret: "${SECRET}"}
clients:
  list: [{id: acme, api_key: "${SECRET}", plan: pro, tenant: acme-corp}]
  lookup: {url: "http://127.0.0.1:3000/internal/keys", token: "${SECRET}"}
  jwt: {secret: "${SECRET}", claims: {plan: plan}}
rules:
  - {name: flood, scope: instance, limits: [100/s]}
  - name: login
    match: {methods: [POST], paths: [/login]}
    on_failure: closed
    limits: [{rate: 5/m, algorithm: sliding-log}]
  - name: failed-logins
    match: {methods: [POST], paths: [/login]}
    key: "json:email"
    count: {status: [401, 5xx]}
    limits: [10/h]
  - name: api
    match: {paths: ["/api/*"]}
    key: client
    exempt: [192.0.2.0/24, "::1", monitor]
    overrides: {acme: unlimited}
    plans:
      anonymous: [10/m]
      pro: [{rate: 600/m, burst: 100}, {rate: 1M/month, timezone: Europe/Paris}]
      enterprise: unlimited
  - name: chat
    match: {paths: ["/v1/*"]}
    key: [client, model]
    limits: [50/m, {rate: 30000/m, unit: input-tokens}, {concurrent: 4}]
upstreams:
  - match: {paths: ["/v1/*"]}
    retries: 0
    targets: [{url: "https://api.openai.com", api: openai, api_key: "${SECRET}", limits: [500/m]}]
`
)

func testEnv(name string) (string, bool) {
	value, ok := map[string]string{"SECRET": secret, "EMPTY": "", "RATE": "10/s", "ODD": "a: [b # ${RATE}"}[name]
	return value, ok
}

func parse(text string) (*Policy, error) { return Parse("p.yaml", []byte(text), Options{Env: testEnv}) }

func mustParse(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := parse(text)
	if err != nil {
		t.Fatalf("%s\n%v", text, err)
	}
	return p
}

func TestValuesAndDefaults(t *testing.T) {
	p := mustParse(t, everything)
	api, chat := p.Rules[3], p.Rules[4]
	pro, _ := api.Plans.Find("pro")
	enterprise, listed := api.Plans.Find("enterprise")
	for name, c := range map[string][2]any{
		"warnings":          {[]int{len(p.Warnings), strings.Count(fmt.Sprint(p.Warnings), "through decide")}, []int{5, 5}},
		"default key":       {p.Rules[0].Key, []KeyPart{{Kind: PartIP}}},
		"store's failure":   {p.Rules[0].OnFailure, FailOpen},
		"own failure":       {p.Rules[1].OnFailure, FailClosed},
		"statuses":          {[]bool{p.Rules[2].Count.Counts(401), p.Rules[2].Count.Counts(503), p.Rules[2].Count.Counts(403)}, []bool{true, true, false}},
		"burst":             {pro[0], algorithm.Spec{N: 600, Period: time.Minute, Burst: 100}},
		"zone":              {pro[1].Location.String(), "Europe/Paris"},
		"unlimited":         {listed && len(enterprise) == 0, true},
		"exempt":            {fmt.Sprint(api.Exempt), "{[192.0.2.0/24 ::1/128] [monitor]}"},
		"implied llm":       {chat.LLM.Accounting, "reserve"},
		"concurrent":        {chat.Limits[2], algorithm.Spec{N: 4, Kind: algorithm.Concurrent}},
		"position":          {api.At.String(), "p.yaml:24:5"},
		"key sources":       {fmt.Sprint(p.Clients.APIKeyFrom), "[header:X-Api-Key bearer]"},
		"listed":            {*p.Clients.Listed[sha256.Sum256([]byte(secret))], Account{ID: "acme", Plan: "pro", Tenant: "acme-corp"}},
		"no open relay":     {p.Clients.Unknown, UnknownReject},
		"zero is not unset": {p.Upstreams[0].Retries, 0},
		"nested default":    {p.Upstreams[0].Queue.Size, 10000},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf("%s: got %v, want %v", name, c[0], c[1])
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `trusted_proxies: [10.0.0.1/32]
store: {timeout: 1m30s, max_memory: 64MiB}
rules:
  - {name: a, cost: 1000, shadow: true, key: [ip], match: {methods: [POST], hosts: [x.example]}, limits: [{rate: 10/s}]}
`
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := mustParse(t, clean).Redacted()
	asJSON, _ := json.MarshalIndent(want, "", "\t")
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + clean,
		"UTF-16":           string(wide),
		"CRLF":             edit("\n", "\r\n"),
		"comments":         "# limits\n" + edit("\n", " # why\n\n"),
		"document marks":   "---\n" + clean + "---\n",
		"JSON with tabs":   string(asJSON),
		"anchors":          "x-rate: &r 10/s\nx-base: &base {shadow: true, cost: 5}\n" + edit("10/s", "*r", "shadow: true", "<<: *base"),
		"quoted":           edit("1000", `"1000"`, "true", `"true"`),
		"other spellings":  edit("1000", "1_000", "true", "Yes", "1m30s", "90 seconds", "64MiB", "65536 kib", "10/s", "10 per second"),
		"other cases":      edit("POST", "post", "[ip]", "[IP]", "x.example", "X.Example."),
		"one for a list":   edit("[POST]", "POST", "[ip]", "ip", "[{rate: 10/s}]", "10/s"),
		"bare address":     edit("[10.0.0.1/32]", "10.0.0.1"),
		"variable":         edit("10/s", `"${RATE}"`),
		"an empty section": clean + "clients:\n",
	} {
		if got := mustParse(t, text).Redacted(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v\nwant %v", name, got, want)
		}
	}
}

func TestAPIKeyStaysTheTextTyped(t *testing.T) {
	for typed, key := range map[string]string{
		"0123": "0123", "1e5": "1e5", "0x1F": "0x1F", "true": "true", "1_000": "1_000", "2024-01-01": "2024-01-01", "1.50": "1.50",
		"a$b": "a$b", "$${RATE}": "${RATE}", "${ODD}": "a: [b # ${RATE}",
	} {
		p := mustParse(t, oneRule+"clients:\n  list:\n    - id: 007\n      api_key: "+typed)
		if account := p.Clients.Listed[sha256.Sum256([]byte(key))]; account == nil || account.ID != "007" {
			t.Errorf("%s: got %v, want client 007", typed, account)
		}
	}
}

func TestJSONEscapes(t *testing.T) {
	p := mustParse(t, `{"message": "\ud83d\udea6 caf\u00e9 a\/b \\ud83d\\udea6", "rules": {"name": "a", "limits": "1\/s"}}`)
	if want := `🚦 café a/b \ud83d\udea6`; p.Message != want {
		t.Errorf("got %q, want %q", p.Message, want)
	}
}

func TestOnlyASigningSecretKeepsItsLineBreak(t *testing.T) {
	p := mustParse(t, oneRule+`admin: {listen: 9090, token: "a\n"}`+"\n"+`clients: {jwt: {secret: "a\n"}}`)
	if token, signing := p.Admin.Token.Reveal(), p.Clients.JWT.Secret.Reveal(); token != "a" || signing != "a\n" {
		t.Errorf("got %q and %q", token, signing)
	}
}

func TestSecretsNeverPrint(t *testing.T) {
	p := mustParse(t, everything)
	var out strings.Builder
	for _, v := range []any{p.Store, p.Admin, p.Clients.List, p.Clients.JWT, struct{ s Secret }{p.Admin.Token}, p.Redacted()} {
		fmt.Fprintf(&out, "%v %+v %#v %s %q", v, v, v, v, v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
	}
	if text := out.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, `"rate":"600/m"`) {
		t.Errorf("want the policy without its secrets, got %s", text)
	}
	if p.Admin.Token.Reveal() != secret {
		t.Error("the secret is lost")
	}
}

func TestFlagsMeanWhatAFileDoes(t *testing.T) {
	flags := Flags{Limits: []string{"10/s", "100/m"}, Algorithm: "gcra", Key: []string{"ip", "path"}, Settings: []Setting{
		{"--upstream", "upstream", "http://127.0.0.1:3000"},
		{"--admin", "admin.listen", "9090"},
		{"--store", "store.url", ""},
		{"--trusted-proxy", "trusted_proxies", "10.0.0.1"},
		{"--trusted-proxy", "trusted_proxies", "10.0.0.2"},
	}}
	got, err := flags.Policy(Options{Serve: true})
	want := mustParse(t, `{upstream: "http://127.0.0.1:3000", admin: {listen: "127.0.0.1:9090"}, trusted_proxies: [10.0.0.1, 10.0.0.2],
		rules: [{name: api, key: [ip, path], limits: [{rate: 10/s, algorithm: gcra}, {rate: 100/m, algorithm: gcra}]}]}`)
	if err != nil || !reflect.DeepEqual(got.Redacted(), want.Redacted()) {
		t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
	}

	_, err = Flags{Limits: []string{"fast", "1/s"}, Algorithm: "best"}.Policy(Options{Serve: true})
	for _, want := range []string{`--limit: invalid rate "fast"`, `--algorithm: unknown algorithm "best"`, "give --upstream URL"} {
		if err == nil || strings.Count(err.Error(), want) != 1 {
			t.Errorf("got %v, want %q once", err, want)
		}
	}
}

func TestNeedsRestart(t *testing.T) {
	running := mustParse(t, everything)
	reloadable := strings.NewReplacer("10/m", "20/m", "instances: 3", "instances: 4", ":3000", ":3001").Replace(everything)
	if keys := NeedsRestart(running, mustParse(t, reloadable)); keys != nil {
		t.Errorf("got %v, want none", keys)
	}
	moved := strings.NewReplacer(":8080", ":8000", ":6379", ":6380", `9090", token: "`, `9090", token: "new`).Replace(everything)
	if got, want := NeedsRestart(running, mustParse(t, moved)), []string{"listen", "store.url", "admin"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everything)
	f.Add("rules: &a {name: a, match: &m {except: [*m]}, limits: *a}")
	f.Add("cors: {origins: [[a], ~]}\nrules: [~, {match: {except: [~, []]}, key: [], plans: {a: ~}}]")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") || strings.Contains(text, "public_key") {
			t.Skip("would read whatever file it names")
		}
		p, err := parse(text)
		if err != nil {
			if err.Error() == "" {
				t.Error("refused with no reason")
			}
			return
		}
		if _, err := json.Marshal(p.Redacted()); err != nil {
			t.Error(err)
		}
	})
}
