package file

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/datadir"
	"github.com/sluice/sluice/internal/testkit/assert"
)

const (
	crashDirVariable = "SLUICE_TEST_CRASH_DIR"
	crashKeys        = 20
)

func crashLimits() []*store.Limit {
	return []*store.Limit{limit(1e9, time.Hour, algorithm.TokenBucket), limit(1e9, time.Hour, algorithm.SlidingLog)}
}

// TestProcessToKill is the child of the test below. In each round it charges
// every key up to the round's number. It saves and rewrites with no pause, so
// that a kill lands in a write. It prints each round before it begins, and the
// last round that each save covered.
func TestProcessToKill(t *testing.T) {
	path := os.Getenv(crashDirVariable)
	if path == "" {
		t.Skip("only another test runs this")
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the parent has gone
	}()
	s := openIdle(t, lockDir(t, path), quiet())
	first := assert.Must(strconv.ParseInt(os.Getenv("SLUICE_TEST_CRASH_ROUND"), 10, 64))

	var finished atomic.Int64
	go func() {
		for round := first; ; round++ {
			fmt.Println("began", round)
			for _, l := range crashLimits() {
				for key := range crashKeys {
					apply(s.memory, store.Take, l, strconv.Itoa(key), round-s.memory.InUse(l, strconv.Itoa(key)))
				}
			}
			finished.Store(round)
			time.Sleep(50 * time.Microsecond)
		}
	}()

	for turn := 0; !s.failing; turn++ {
		covered := finished.Load()
		if turn%3 == 2 {
			saveDue := make(chan time.Time, 1)
			saveDue <- time.Time{}
			s.tryRewrite(saveDue)
		} else {
			s.saveChanges()
		}
		fmt.Println("saved", covered)
	}
	t.Fatal("a save failed")
}

// With TestAChangeIsOnDiskWithinASecond, this gives the bound on what a kill loses.
func TestAKillAtAnyMomentLosesNothingThatWasSaved(t *testing.T) {
	path := t.TempDir()
	rng := rand.New(rand.NewPCG(1, 2))
	var began, saved int64
	for kill := range 200 {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestProcessToKill$")
		child.Env = append(os.Environ(), crashDirVariable+"="+path, fmt.Sprint("SLUICE_TEST_CRASH_ROUND=", began+1))
		assert.Must(child.StdinPipe())
		lines := bufio.NewScanner(assert.Must(child.StdoutPipe()))
		assert.NoError(t, child.Start())

		// Some children are killed as they start, the others after a few saves.
		savesLeft := rng.IntN(5)
		killSoon := func() {
			time.Sleep(time.Duration(rng.IntN(5000)) * time.Microsecond)
			assert.NoError(t, child.Process.Kill())
		}
		if savesLeft == 0 {
			killSoon()
		}
		for lines.Scan() {
			var event string
			var round int64
			if _, err := fmt.Sscan(lines.Text(), &event, &round); err != nil {
				t.Fatalf("kill %d: the child said %q", kill, lines.Text())
			}
			if event == "began" {
				began = round
				continue
			}
			saved = max(saved, round)
			savesLeft--
			if savesLeft == 0 {
				killSoon()
			}
		}
		_ = child.Wait() // it was killed

		dir := assert.Must(datadir.Open(path))
		s := openIdle(t, dir, quiet())
		for _, l := range crashLimits() {
			for key := range crashKeys {
				if n := s.memory.InUse(l, strconv.Itoa(key)); n < saved || n > began {
					t.Fatalf("kill %d: %s of key %d is %d, want %d to %d", kill, l.Kind, key, n, saved, began)
				}
			}
		}
		s.closeCurrent()
		assert.NoError(t, dir.Close())
	}
	assert.Equal(t, "some rounds were saved", saved > 0, true)
}
