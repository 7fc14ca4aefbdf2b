package redisstore

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
)

const shared = 150

func everyAlgorithm() []sluice.Limit {
	limit := sluice.Per(shared, year)
	return []sluice.Limit{
		limit.Using(sluice.TokenBucket), limit.Using(sluice.GCRA), limit.Using(sluice.FixedWindow),
		limit.Using(sluice.SlidingLog), limit.Using(sluice.SlidingCounter),
		limit.Using(sluice.LeakyBucket).Queue(shared - 1), sluice.Concurrent(shared),
	}
}

func TestMain(m *testing.M) {
	logging.Disable()
	// Each step of a property is a round trip. The command line can ask for more.
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30")
	os.Exit(m.Run())
}

// A child is this test program, running the same test as another instance.
type child struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

func startChild(t *testing.T, test, url string) child {
	t.Helper()
	cmd := exec.Command(os.Args[0], "-test.run=^"+test+"$")
	cmd.Env = append(os.Environ(), "SLUICE_CHILD_STORE="+url)
	in, err := cmd.StdinPipe()
	assert.NoError(t, err)
	out, err := cmd.StdoutPipe()
	assert.NoError(t, err)
	assert.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return child{cmd, in, bufio.NewReader(out)}
}

func (c child) number(t *testing.T) (n int64) {
	t.Helper()
	line, _ := c.out.ReadString('\n')
	if _, err := fmt.Sscan(line, &n); err != nil {
		rest, _ := io.ReadAll(c.out)
		t.Fatalf("the other process said: %s%s", line, rest)
	}
	return n
}

// compete asks for the whole of each limit when told to, and prints what it got.
func compete(t *testing.T, url string) {
	s := open(t, url)
	for _, limit := range everyAlgorithm() {
		lim := limiter(t, s, "api", limit)
		_, _ = fmt.Scanln()
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for range 15 {
			callers.Go(func() {
				for range shared / 15 {
					if r, err := sluice.Reserve(t.Context(), lim.Charge("alice", 1)); err != nil || r.Degraded {
						fmt.Println("no decision from Redis:", err)
					} else if r.Allowed {
						admitted.Add(1)
					}
				}
			})
		}
		callers.Wait()
		fmt.Println(admitted.Load())
	}
}

func TestThreeProcessesAdmitExactlyTheLimit(t *testing.T) {
	if url := os.Getenv("SLUICE_CHILD_STORE"); url != "" {
		compete(t, url)
		return
	}
	t.Parallel()
	test := t.Name()
	for name, url := range map[string]string{"single": redistest.Start(t).URL(), "cluster": redistest.StartCluster(t).URL()} {
		children := []child{startChild(t, test, url), startChild(t, test, url), startChild(t, test, url)}
		for _, limit := range everyAlgorithm() {
			for _, c := range children {
				_, _ = fmt.Fprintln(c.in)
			}
			var admitted int64
			for _, c := range children {
				admitted += c.number(t)
			}
			if admitted != shared {
				t.Errorf("%s: %v admitted %d", name, limit, admitted)
			}
		}
	}
}

func TestSlotsAreHeldWhileTheHolderLivesAndFreedWhenItDies(t *testing.T) {
	const lease = 3 * time.Second
	if url := os.Getenv("SLUICE_CHILD_STORE"); url != "" {
		r, err := sluice.Reserve(t.Context(), limiter(t, open(t, url, WithLease(lease)), "jobs", sluice.Concurrent(2)).Charge("alice", 1))
		assert.NoError(t, err)
		fmt.Println(r.Remaining)
		_, _ = fmt.Scanln()
		return
	}
	t.Parallel()
	server := redistest.Start(t)
	holder := startChild(t, t.Name(), server.URL())
	if left := holder.number(t); left != 1 {
		t.Fatalf("the holder left %d slots", left)
	}
	lim := limiter(t, open(t, server.URL()), "jobs", sluice.Concurrent(2))
	_, err := sluice.Reserve(t.Context(), lim.Charge("alice", 1))
	assert.NoError(t, err)

	taken := time.Now()
	redistest.Await(t, "the first lease to pass", func() bool { return time.Since(taken) > lease+lease/10 })
	if left := remaining(t, lim, "alice"); left != 0 {
		t.Fatalf("%d slots were freed under a live holder", left)
	}
	assert.NoError(t, holder.Process.Kill())
	redistest.Await(t, "the dead holder's slots, and no others, to be free", func() bool { return remaining(t, lim, "alice") == 1 })
}
