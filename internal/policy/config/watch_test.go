package config

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// watched is a policy under Watch, on a fake clock.
type watched struct {
	*testing.T
	force chan os.Signal

	mu      sync.Mutex
	results []string
}

func watch(t *testing.T, path string, story func(w *watched)) {
	t.Helper()
	p, err := Load(path, Options{})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		w := &watched{T: t, force: make(chan os.Signal)}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { w.must(Watch(ctx, p, Options{}, w.force, w.record)) }()
		story(w)
	})
}

func (w *watched) record(p *Policy, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.results = append(w.results, err.Error())
		return
	}
	w.results = append(w.results, fmt.Sprintf("%d rules, %d keys", len(p.Rules), len(p.Clients.Listed)))
}

func (w *watched) must(err error) {
	w.Helper()
	if err != nil {
		w.Error(err)
	}
}

// after lets time pass, and checks what was applied meanwhile.
func (w *watched) after(d time.Duration, want ...string) {
	w.Helper()
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.EqualFunc(w.results, want, strings.Contains) {
		w.Errorf("got %q, want %q", w.results, want)
	}
	w.results = nil
}

const (
	firstHalf  = "rules:\n  - {name: a, limits: 1/s}\n"
	secondHalf = "  - {name: b, limits: 1/m}\n"
)

func TestWatchSeesEveryWayOfSaving(t *testing.T) {
	path := withClients(t, "[]")
	clients := filepath.Join(filepath.Dir(path), "clients.yaml")
	watch(t, path, func(w *watched) {
		w.after(time.Minute)
		w.force <- syscall.SIGHUP
		w.after(0, "1 rules, 0 keys")

		writeText(w, clients, manyClients(2, ""))
		w.after(2*time.Second, "1 rules, 2 keys")

		writeText(w, path+".new", firstHalf+secondHalf)
		w.must(os.Rename(path+".new", path))
		w.after(time.Second/2, "2 rules")

		w.must(os.Remove(path))
		w.after(time.Second / 2)
		writeText(w, path, firstHalf)
		w.after(time.Minute, "1 rules")
	})
}

func TestWatchFollowsASwappedDirectoryLink(t *testing.T) {
	dir := t.TempDir()
	publish := func(version, text string) {
		t.Helper()
		if err := os.Mkdir(filepath.Join(dir, version), 0o700); err != nil {
			t.Error(err)
		}
		writeText(t, filepath.Join(dir, version, "policy.yaml"), text)
		if os.Symlink(version, filepath.Join(dir, "..tmp")) != nil || os.Rename(filepath.Join(dir, "..tmp"), filepath.Join(dir, "..data")) != nil {
			t.Error("cannot swap the link")
		}
	}
	publish("v1", firstHalf)
	if err := os.Symlink("..data/policy.yaml", filepath.Join(dir, "policy.yaml")); err != nil {
		t.Fatal(err)
	}
	watch(t, filepath.Join(dir, "policy.yaml"), func(w *watched) {
		publish("v2", firstHalf+secondHalf)
		w.after(time.Second, "2 rules")
	})
}

func TestWatchWaitsForAHalfWrittenFile(t *testing.T) {
	path := withClients(t, "[]")
	watch(t, path, func(w *watched) {
		for _, soFar := range []string{"", firstHalf, firstHalf + secondHalf[:9]} {
			writeText(w, path, soFar)
			w.after(800 * time.Millisecond)
		}
		w.after(time.Minute, "not valid YAML")
		writeText(w, path, firstHalf+secondHalf)
		w.after(time.Minute, "2 rules")
	})
}

func TestWatchSeesAFileThatOnlyTheRefusedPolicyNames(t *testing.T) {
	path := withClients(t, "[]")
	watch(t, path, func(w *watched) {
		writeText(w, path, "clients: {file: later.yaml}\n"+firstHalf)
		w.after(time.Minute, "cannot read the clients file")
		writeText(w, filepath.Join(filepath.Dir(path), "later.yaml"), manyClients(3, ""))
		w.after(time.Minute, "3 keys")
	})
}
