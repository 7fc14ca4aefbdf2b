package redisstore

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// works uses every algorithm and verb, and fails if Redis did not decide.
func works(t *testing.T, s *Store) {
	t.Helper()
	for _, limit := range everyAlgorithm() {
		lim := limiter(t, s, "api", limit)
		for _, key := range []string{"alice", "alice", "alice", "bob", "carol"} {
			r, err := sluice.Reserve(t.Context(), lim.Charge(key, 2))
			if err != nil || !r.Allowed || r.Degraded {
				t.Fatalf("%v: %+v, %v", limit, r, err)
			}
			assert.NoError(t, r.Settle(t.Context(), lim.Charge(key, 1)))
		}
		assert.NoError(t, lim.Reset(t.Context(), "alice"))
	}
}

func turnedDown(t *testing.T, url, want string) {
	t.Helper()
	s, err := Open(t.Context(), url, WithTimeout(time.Minute))
	if err == nil {
		_ = s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
		t.Errorf("Open(%s): %v; want %q and no password", url, err, want)
	}
}

func TestTheDocumentedACLIsEnoughAndWhatItLacksIsNamed(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/redis.md")
	assert.NoError(t, err)
	var line []any
	for word := range strings.FieldsSeq(regexp.MustCompile(`(?m)^ACL SETUSER .*`).FindString(string(page))) {
		line = append(line, strings.Replace(word, "PASSWORD", "hunter2", 1))
	}
	login := func(url string) string { return strings.Replace(url, "://", "://sluice:hunter2@", 1) }
	server, cluster := redistest.Start(t), redistest.StartCluster(t)
	for _, node := range append(cluster.Nodes, server) {
		assert.NoError(t, node.Client().Do(t.Context(), line...).Err())
	}
	works(t, open(t, login(cluster.URL())))
	w := &witness{}
	works(t, open(t, login(cluster.URL())+"?cross_slot=true", w.option()))
	assert.Equal(t, "the log with cross_slot", w.log.String(), "")
	works(t, open(t, login(server.URL())+"/2"))

	for _, command := range []string{"time", "set", "setrange", "zadd", "del", "eval", "evalsha"} {
		assert.NoError(t, server.Client().Do(t.Context(), append(line, "-"+command)...).Err())
		_, err := Open(t.Context(), login(server.URL()), WithTimeout(time.Minute))
		if err == nil || !strings.Contains(err.Error(), "lacks a permission") || !strings.Contains(strings.ToLower(err.Error()), command) {
			t.Errorf("without %s: %v", command, err)
		}
	}
	assert.NoError(t, server.Client().Do(t.Context(), append(line, "resetkeys", "~other:*")...).Err())
	turnedDown(t, login(server.URL()), "lacks a permission")
	turnedDown(t, "redis://"+cluster.Nodes[0].Addr, "write redis+cluster://")
}

func TestWrongSettingsAreNamedAtTheStart(t *testing.T) {
	t.Parallel()
	locked, group := redistest.Start(t, "--requirepass", "hunter2"), redistest.StartSentinel(t)
	web := httptest.NewServer(nil)
	defer web.Close()
	works(t, open(t, "redis://:hunter2@"+locked.Addr))
	for url, want := range map[string]string{
		"redis://" + locked.Addr:                            "password is wrong or missing",
		"redis://:hunter3@" + locked.Addr:                   "password is wrong or missing",
		"redis://nobody:hunter2@" + locked.Addr:             "password is wrong or missing",
		"redis://:hunter2@" + locked.Addr + "/99":           "no such database",
		"redis+cluster://:hunter2@" + locked.Addr:           "write redis://",
		"redis+sentinel://" + group.Monitor.Addr + "/other": `no primary named "other"`,
		"redis+sentinel://" + group.Primary.Addr + "/main":  "must be Sentinels",
		"redis://" + group.Monitor.Addr:                     "write redis+sentinel://",
		"redis://" + web.Listener.Addr().String():           "not Redis",
		"rediss://" + web.Listener.Addr().String():          "does not speak TLS",
		"https://:hunter2@" + locked.Addr:                   "must begin with redis://",
	} {
		turnedDown(t, url, want)
	}
}

func TestTLS(t *testing.T) {
	cert, key, _ := testprog.SelfSigned(t)
	server := redistest.StartTLS(t, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert, "--tls-protocols", "TLSv1.2")
	url := "rediss://" + server.Addr
	works(t, open(t, url+"?ca_file="+cert+"&cert_file="+cert+"&key_file="+key))
	turnedDown(t, url, "certificate is not trusted")
	turnedDown(t, url+"?ca_file="+cert, "turned down this client's certificate")
	turnedDown(t, url+"?ca_file="+key, "holds no certificate")
	turnedDown(t, url+"?ca_file="+cert+".missing", "ca_file: open")
}

func TestAUnixSocket(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	redistest.Start(t, "--unixsocket", socket)
	works(t, open(t, "unix://"+socket))
}

func TestAServerThatIsDownDoesNotStopTheStart(t *testing.T) {
	server, w := redistest.Start(t), &witness{}
	server.Kill()
	lim := limiter(t, open(t, "redis://default:hunter2@"+server.Addr, w.option()), "api", sluice.Per(5, year))
	if d := allow(t, lim, "alice"); !d.Allowed || !d.Degraded || w.logged("is unavailable") != 1 || w.logged("hunter2") != 0 {
		t.Errorf("%+v, log %s", d, &w.log)
	}
	server.Restart()
	redistest.Await(t, "the store to recover with no traffic", func() bool { return w.closings.Load() == 1 })
	redistest.Await(t, "Redis to be told of the call", func() bool { return remaining(t, lim, "alice") == 4 })
	assert.Equal(t, "lines about the recovery", w.logged("available again"), 1)
}

func TestCloseLeavesTheUsersClientOpen(t *testing.T) {
	client := redistest.Start(t).Client()
	s, err := New(client, WithTimeout(time.Minute))
	assert.NoError(t, err)
	works(t, s)
	assert.NoError(t, s.Close())
	assert.NoError(t, s.Close())
	assert.NoError(t, client.Ping(t.Context()).Err())
	if d := allow(t, limiter(t, s, "api", sluice.PerSecond(1)), "alice"); !d.Degraded {
		t.Errorf("a closed store decided: %+v", d)
	}
}

func TestWrongOptionsAreErrors(t *testing.T) {
	client := redistest.Start(t).Client()
	for _, option := range []Option{WithPrefix(""), WithPrefix("a{b}"), WithTimeout(0), WithLease(time.Millisecond)} {
		if _, err := New(client, option); err == nil {
			t.Error("a wrong option was taken")
		}
	}
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	for _, client := range []redis.UniversalClient{nil, ring} {
		if _, err := New(client); err == nil {
			t.Errorf("%T was taken", client)
		}
	}
}

func TestAServerThatMayEvictKeysGetsOneWarning(t *testing.T) {
	t.Parallel()
	const warning = "maxmemory_policy=volatile-lru"
	server, cluster := redistest.Start(t), redistest.StartCluster(t)
	w := &witness{}
	open(t, server.URL(), w.option())
	assert.Equal(t, "the log under noeviction", w.log.String(), "")

	for _, node := range append(cluster.Nodes[1:], server) {
		assert.NoError(t, node.Client().ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err())
	}
	for _, url := range []string{server.URL(), cluster.URL()} {
		w := &witness{}
		open(t, url, w.option())
		assert.Equal(t, "warnings for "+url, w.logged(warning), 1)
	}

	late := redistest.Start(t, "--maxmemory-policy", "volatile-lru")
	late.Kill()
	open(t, late.URL(), w.option())
	late.Restart()
	redistest.Await(t, "a warning for a server that came up later", func() bool { return w.logged(warning) == 1 })
}
