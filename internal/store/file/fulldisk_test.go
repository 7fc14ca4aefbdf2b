//go:build linux || darwin

package file

import (
	"bytes"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store/memory"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// inOwnProcess reports whether this process runs only t. If not, it runs t in one
// that does, so that fillDisk cannot harm the files of go test itself.
func inOwnProcess(t *testing.T) bool {
	const variable = "SLUICE_TEST_OWN_PROCESS"
	if os.Getenv(variable) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1")
	output, err := child.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name())) {
		t.Errorf("%v:\n%s", err, output)
	}
	return false
}

// fillDisk makes every write of this process fail beyond a file's first
// megabyte, halfway through if need be, as on a full disk.
func fillDisk(t *testing.T) (free func()) {
	var before syscall.Rlimit
	assert.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	assert.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: before.Max}))
	free = func() { assert.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
	t.Cleanup(free)
	return free
}

// tooManyKeys do not fit in a megabyte.
const tooManyKeys = 30_000

func TestAFullDiskIsLoggedAndCountedAndLimitingGoesOn(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	synctest.Test(t, func(t *testing.T) {
		dir := lockDir(t, t.TempDir())
		var log bytes.Buffer
		s := assert.Must(Open(dir, memory.Options{}, slog.New(slog.NewTextHandler(&log, nil))))
		defer s.Close()
		counts := s.Memory()
		once := limit(1, time.Hour, algorithm.FixedWindow)
		counts.TakeOne(once, "early", 1, false)
		time.Sleep(time.Second)

		free := fillDisk(t)
		for i := range tooManyKeys {
			counts.TakeOne(once, strconv.Itoa(i), 1, false)
		}
		time.Sleep(3 * retryEvery)
		synctest.Wait()
		if stats := counts.Stats(); !stats.SaveFailing || stats.SaveFailures < 3 {
			t.Errorf("got %+v, want failures", stats)
		}
		assert.Equal(t, "errors in the log", strings.Count(log.String(), "counts cannot be saved"), 1)
		assert.Equal(t, "refused", counts.TakeOne(once, "7", 1, false).RetryAfter > 0, true)
		assert.Equal(t, "what was saved before", onDisk(t, dir, time.Now).InUse(once, "early"), 1)

		free()
		time.Sleep(retryEvery + time.Second)
		synctest.Wait()
		assert.Equal(t, "failing", counts.Stats().SaveFailing, false)
		assert.Equal(t, "recoveries in the log", strings.Count(log.String(), "being saved again"), 1)
		assert.Equal(t, "keys on disk", onDisk(t, dir, time.Now).Stats().Keys, tooManyKeys+1)
	})
}

func TestCloseOnAFullDiskSaysSo(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	dir := lockDir(t, t.TempDir())
	s := open(t, dir, stopped)
	fillDisk(t)
	once := limit(1, time.Hour, algorithm.FixedWindow)
	for i := range tooManyKeys {
		s.Memory().TakeOne(once, strconv.Itoa(i), 1, false)
	}
	if err := s.Close(); err == nil || !strings.Contains(err.Error(), "not all saved") {
		t.Errorf("got %v, want an error", err)
	}
	onDisk(t, dir, stopped)
}
