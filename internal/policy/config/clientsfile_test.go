package config

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// manyClients is a list of n entries of three lines each.
func manyClients(n int, indent string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%[1]s- id: client-%[2]d\n%[1]s  api_key: key-%032[2]d\n%[1]s  plan: pro\n", indent, i)
	}
	return text.String()
}

// manyInJSON is the start of an array.
func manyInJSON(n int, space string) string {
	text := []byte("[")
	for i := range n {
		text = fmt.Appendf(text, `{"id": "client-%d", "api_key": "key-%032[1]d", "plan": "pro"},%s`, i, space)
	}
	return string(text)
}

// withClients writes a policy and its clients file, and returns the policy's path.
func withClients(t testing.TB, clients string) string {
	t.Helper()
	dir := t.TempDir()
	writeText(t, filepath.Join(dir, "clients.yaml"), clients)
	writeText(t, filepath.Join(dir, "policy.yaml"), "clients: {file: clients.yaml}\n"+rule("key: client, plans: {anonymous: 1/s, pro: 9/s}"))
	return filepath.Join(dir, "policy.yaml")
}

// severalBatches is enough entries to be split.
const severalBatches = 4000

func TestClientsFileForms(t *testing.T) {
	digest := sha256.Sum256([]byte("0123"))
	const last = "- {id: last, api_key: 0123, plan: pro}\n"
	for name, text := range map[string]string{
		"list":                  last,
		"one entry":             last[2:],
		"JSON":                  `[{"id": "last", "api_key": "0123", "plan": "pro", "tenant": null}]`,
		"digest":                fmt.Sprintf("- {id: last, api_key_sha256: %X, plan: pro}", digest),
		"as in policy":          "clients:\n  list:\n    " + last,
		"long":                  "\ufeff# keys\r\n" + strings.ReplaceAll(manyClients(severalBatches, "")+last, "\n", "\r\n"),
		"long, nested":          "clients:\n" + manyClients(severalBatches, "  ") + "  " + last,
		"long JSON after space": "\n  " + manyInJSON(severalBatches, "") + `{"id": "last", "api_key": "0123", "plan": "pro"}]`,
		"long JSON":             manyInJSON(severalBatches, "\n") + `{"id": "last", "api_key": "0123", "plan": "pro"}]`,
		"far alias":             "- {id: first, api_key: k, plan: &p pro}\n" + manyClients(severalBatches, "") + strings.Replace(last, "pro", "*p", 1),
	} {
		p, err := Load(withClients(t, text), Options{})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := p.Clients.Listed[digest]; got == nil || *got != (Account{ID: "last", Plan: "pro"}) || len(p.Clients.Listed) != strings.Count(text, "api_key") {
			t.Errorf("%s: got %v among %d", name, got, len(p.Clients.Listed))
		}
	}
}

func TestClientsFileErrors(t *testing.T) {
	long := manyClients(severalBatches, "")
	oneLine := manyInJSON(severalBatches, " ")
	for text, want := range map[string]string{
		oneLine + `{"id": "b"}]`:                          fmt.Sprintf("clients.yaml:1:%d: a client needs", len(oneLine)+1),
		manyInJSON(severalBatches, "\n") + `{"id": "b"}]`: "clients.yaml:4001:1: a client needs",
		"":                                    "clients.yaml:1:1: the file is empty",
		long + "- {id: b, apikey: hunter2}":   `clients.yaml:12001:11: unknown key "apikey"`,
		long + "- {id: b, api_key: \"hunter2": "clients.yaml:12001: … not valid YAML",
		long + "- {id: b, api_key: k, plan: gold}":   `clients.yaml:12001:3: client "b" has plan "gold"`,
		long + manyClients(1, ""):                    "clients.yaml:12001:3: duplicate API key … clients.yaml:1:3",
		"id,api_key\nacme,hunter2\n":                 "a client takes keys and values",
		strings.Repeat("- a\n", maxClients+1):        "past the limit of 1000000 entries",
		"[" + strings.Repeat(",", maxBreaks+1) + "]": "past the limit",
	} {
		_, err := Load(withClients(t, text), Options{})
		problems, _ := err.(Problems) //nolint:errorlint // never wrapped
		expectOne(t, text, problems, want)
	}
}

func TestOneMistakeEverywhereIsCutShort(t *testing.T) {
	_, err := Load(withClients(t, strings.ReplaceAll(manyClients(severalBatches, ""), "plan:", "plam:")), Options{})
	if text := fmt.Sprint(err); strings.Count(text, "\n") != maxProblems || !strings.HasSuffix(text, "only the first 100 are listed") {
		t.Errorf("got %s", text)
	}
}

func TestOversizedFilesAreRefused(t *testing.T) {
	path := withClients(t, "")
	for _, c := range []struct {
		file string
		size int64
	}{{"clients.yaml", maxClientsBytes}, {"policy.yaml", maxPolicyBytes}} {
		if err := os.Truncate(filepath.Join(filepath.Dir(path), c.file), c.size+1); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path, Options{}); !strings.Contains(fmt.Sprint(err), c.file+" is larger than the limit") {
			t.Errorf("%s: got %v", c.file, err)
		}
	}
}

func BenchmarkLoadClients(b *testing.B) {
	for _, n := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			path := withClients(b, manyClients(n, ""))
			for b.Loop() {
				if p, err := Load(path, Options{}); err != nil || len(p.Clients.Listed) != n {
					b.Fatal(err)
				}
			}
		})
	}
}
