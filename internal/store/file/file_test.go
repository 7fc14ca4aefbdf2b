package file

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/datadir"
	"github.com/sluice/sluice/internal/store/memory"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func stopped() time.Time { return time.Date(2031, time.March, 3, 12, 0, 0, 0, time.UTC) }

func lockDir(t testing.TB, path string) *datadir.Dir {
	t.Helper()
	dir, err := datadir.Open(path)
	assert.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dir.Close()) })
	return dir
}

// open returns a store that saves by itself. A nil clock is the system's.
func open(t testing.TB, dir *datadir.Dir, clock func() time.Time) *Store {
	t.Helper()
	s, err := Open(dir, memory.Options{Clock: clock}, quiet())
	assert.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// openIdle returns a saver that saves only when the test says.
func openIdle(t testing.TB, dir *datadir.Dir, log *slog.Logger) *saver {
	t.Helper()
	s, err := openSaver(dir, memory.Options{Clock: stopped}, log)
	assert.NoError(t, err)
	t.Cleanup(s.closeCurrent)
	return s
}

// onDisk is what a start after a crash would find.
func onDisk(t testing.TB, dir *datadir.Dir, clock func() time.Time) *memory.Store {
	t.Helper()
	found, err := load(dir.Path(countsName), memory.Options{Clock: clock})
	assert.NoError(t, err)
	return found.memory
}

func fileSize(dir *datadir.Dir) int64 {
	return assert.Must(os.Stat(dir.Path(countsName))).Size()
}

func limit(n int64, period time.Duration, kind algorithm.Kind) *store.Limit {
	return assert.Must(store.NewLimit("rule", algorithm.Spec{N: n, Period: period, Kind: kind}))
}

func rateLimits(period time.Duration) (limits []*store.Limit) {
	for kind := algorithm.TokenBucket; kind < algorithm.Concurrent; kind++ {
		limits = append(limits, limit(1000, period, kind))
	}
	return limits
}

func apply(s *memory.Store, op store.Op, l *store.Limit, key string, cost int64) store.Result {
	entries := []store.Entry{{Limit: l, Key: key, Cost: cost, Need: cost}}
	s.ApplyHere(op, store.NoDeadline, entries)
	return entries[0].Result
}

func TestRestartsChangeNoDecision(t *testing.T) {
	now := stopped()
	clock := func() time.Time { return now }
	dir := lockDir(t, t.TempDir())
	neverStopped := memory.New(memory.Options{Clock: clock})
	limits := append(rateLimits(time.Hour), assert.Must(store.NewLimit("rule", algorithm.Spec{N: 1000, Calendar: algorithm.Month})))
	limits = append(limits, rateLimits(10*time.Second)...)

	for _, downtime := range []time.Duration{0, time.Second, 3 * time.Second, 20 * time.Minute, 50 * time.Minute, 40 * 24 * time.Hour} {
		now = now.Add(downtime)
		s := open(t, dir, clock)
		for i := range 600 {
			now = now.Add(time.Millisecond)
			key := strconv.Itoa(i % 200)
			for _, l := range limits {
				got := apply(s.Memory(), store.Take, l, key, int64(i))
				want := apply(neverStopped, store.Take, l, key, int64(i))
				if got != want {
					t.Fatalf("%s of %s after %v: got %+v, want %+v", l.Kind, l.Name, downtime, got, want)
				}
			}
		}
		assert.NoError(t, s.Close())
	}
}

func TestConcurrencySlotsEndWithTheProcess(t *testing.T) {
	dir := lockDir(t, t.TempDir())
	slots := limit(1, 0, algorithm.Concurrent)
	s := open(t, dir, stopped)
	assert.Equal(t, "outcome", apply(s.Memory(), store.Take, slots, "key", 1).Outcome, store.Allowed)
	assert.NoError(t, s.Close())
	assert.Equal(t, "held", onDisk(t, dir, stopped).InUse(slots, "key"), 0)
}

func TestAChangeIsOnDiskWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := lockDir(t, t.TempDir())
		s := open(t, dir, nil).Memory()
		for round := range 4 {
			key := strconv.Itoa(round)
			for _, l := range rateLimits(time.Minute) {
				apply(s, store.Take, l, key, 100)
				if memory.CanTakeOne(l) {
					s.TakeOne(l, "shortcut"+key, 100, false)
				}
			}
			time.Sleep(700 * time.Millisecond)
			synctest.Wait()
			saved := onDisk(t, dir, time.Now)
			for _, l := range rateLimits(time.Minute) {
				assert.Equal(t, "in use", s.InUse(l, key) > 0, true)
				assert.Equal(t, l.Kind.String(), saved.InUse(l, key), s.InUse(l, key))
				assert.Equal(t, l.Kind.String(), saved.InUse(l, "shortcut"+key), s.InUse(l, "shortcut"+key))
			}
		}
	})
}

func TestAResetIsNotUndoneByACrash(t *testing.T) {
	dir := lockDir(t, t.TempDir())
	s := openIdle(t, dir, quiet())
	for _, l := range rateLimits(time.Hour) {
		apply(s.memory, store.Take, l, "key", 1000)
	}
	s.saveChanges()
	for _, l := range rateLimits(time.Hour) {
		apply(s.memory, store.Reset, l, "key", 0)
	}
	// Growing tables sweep out fresh states, before the reset is saved.
	other := limit(1, time.Hour, algorithm.GCRA)
	for i := range 5000 {
		s.memory.TakeOne(other, strconv.Itoa(i), 1, false)
	}
	s.saveChanges()
	saved := onDisk(t, dir, stopped)
	for _, l := range rateLimits(time.Hour) {
		assert.Equal(t, l.Kind.String(), saved.InUse(l, "key"), 0)
	}
}

func TestWritesFollowTheKeysThatChanged(t *testing.T) {
	dir := lockDir(t, t.TempDir())
	s := openIdle(t, dir, quiet())
	quota := limit(100, time.Hour, algorithm.FixedWindow)
	for i := range 20_000 {
		s.memory.TakeOne(quota, strconv.Itoa(i), 1, false)
	}
	s.saveChanges()
	written := func() int64 {
		before := fileSize(dir)
		s.saveChanges()
		return fileSize(dir) - before
	}

	for range 50 {
		s.memory.TakeOne(quota, "7", 1, false)
	}
	assert.Equal(t, "for many charges to one key", written(), blockHeaderSize+recordSize)

	s.memory.TakeOne(quota, "8", 100, false)
	apply(s.memory, store.Peek, quota, "9", 1)
	s.memory.TakeOne(limit(10, time.Second, algorithm.GCRA), "10", 1, false)
	assert.Equal(t, "for a refusal, a peek and a short limit", written(), 0)
}

func TestTheFileStaysInProportionToTheKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := lockDir(t, t.TempDir())
		s := open(t, dir, nil).Memory()
		quota := limit(1000, time.Hour, algorithm.FixedWindow)
		const keys, rounds = 5000, 40
		for range rounds {
			for i := range keys {
				s.TakeOne(quota, strconv.Itoa(i), 1, false)
			}
			time.Sleep(saveEvery)
			synctest.Wait()
			if size := fileSize(dir); size > rounds*keys*recordSize/2 {
				t.Fatalf("the file has grown to %d bytes", size)
			}
		}
		saved := onDisk(t, dir, time.Now)
		for i := range keys {
			assert.Equal(t, "in use", saved.InUse(quota, strconv.Itoa(i)), rounds)
		}
	})
}

func TestASmallerCapAtTheNextStartStillProtectsSmallRules(t *testing.T) {
	dir := lockDir(t, t.TempDir())
	s := open(t, dir, stopped)
	quota := limit(1000, time.Hour, algorithm.FixedWindow)
	flood := assert.Must(store.NewLimit("flood", algorithm.Spec{N: 1, Period: time.Hour}))
	for i := range 100_000 {
		s.Memory().TakeOne(flood, strconv.Itoa(i), 1, false)
		s.Memory().TakeOne(quota, strconv.Itoa(i%1000), 1, false)
	}
	assert.NoError(t, s.Close())

	small := assert.Must(load(dir.Path(countsName), memory.Options{MaxBytes: memory.MinBytes, Clock: stopped})).memory
	if stats := small.Stats(); stats.Bytes > memory.MinBytes || stats.Evicted == 0 {
		t.Errorf("got %+v, want evictions down to the cap", stats)
	}
	for i := range 1000 {
		assert.Equal(t, "in use", small.InUse(quota, strconv.Itoa(i)), 100)
	}
}

func TestFilesArePrivateAndHoldNoKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data")
	dir := lockDir(t, path)
	s := open(t, dir, stopped)
	s.Memory().TakeOne(limit(5, time.Hour, algorithm.GCRA), "sk-secret", 1, false)
	assert.NoError(t, s.Close())

	assert.Equal(t, "holds the key", bytes.Contains(assert.Must(os.ReadFile(dir.Path(countsName))), []byte("sk-secret")), false)
	if runtime.GOOS == "windows" {
		return
	}
	for _, name := range append(assert.Must(filepath.Glob(dir.Path("*"))), path) {
		assert.Equal(t, "what others may do with "+name, assert.Must(os.Stat(name)).Mode().Perm()&0o077, 0)
	}
}

// twoWrites returns a file with a charge of 1 to each of three keys, and then a
// write with a second charge to each. The first write ends at firstEnd.
func twoWrites(t *testing.T, l *store.Limit) (content []byte, firstEnd int) {
	dir := lockDir(t, t.TempDir())
	s := openIdle(t, dir, quiet())
	for range 2 {
		firstEnd = int(fileSize(dir))
		for _, key := range []string{"a", "b", "c"} {
			apply(s.memory, store.Take, l, key, 1)
		}
		s.saveChanges()
	}
	return assert.Must(os.ReadFile(dir.Path(countsName))), firstEnd
}

func TestATornLastWriteIsDropped(t *testing.T) {
	l := limit(10, time.Hour, algorithm.FixedWindow)
	content, firstEnd := twoWrites(t, l)
	dir := lockDir(t, t.TempDir())
	for at := firstEnd; at < len(content); at += 3 {
		zeroed := append(bytes.Clone(content[:at]), make([]byte, len(content)-at)...)
		garbled := append(bytes.Clone(content[:at]), bytes.Repeat([]byte{0xff}, 100)...)
		for _, torn := range [][]byte{content[:at], zeroed, garbled} {
			assert.NoError(t, os.WriteFile(dir.Path(countsName), torn, 0o600))
			s := openIdle(t, dir, quiet())
			apply(s.memory, store.Take, l, "later", 1)
			s.saveChanges()
			s.closeCurrent()

			saved := onDisk(t, dir, stopped)
			assert.Equal(t, "a later charge", saved.InUse(l, "later"), 1)
			for _, key := range []string{"a", "b", "c"} {
				if n := saved.InUse(l, key); n != 1 && n != 2 {
					t.Fatalf("torn at byte %d: key %s has used %d", at, key, n)
				}
			}
		}
	}
}

func wantRefused(t *testing.T, dir *datadir.Dir, content []byte, advice string) {
	t.Helper()
	path := dir.Path(countsName)
	assert.NoError(t, os.WriteFile(path, content, 0o600))
	_, err := Open(dir, memory.Options{}, quiet())
	if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), advice) {
		t.Fatalf("%x: got %v, want an error that names the file and says %q", content, err, advice)
	}
	assert.Equal(t, "the file is untouched", bytes.Equal(assert.Must(os.ReadFile(path)), content), true)
}

func TestOtherDamageStopsTheStart(t *testing.T) {
	l := limit(10, time.Hour, algorithm.SlidingLog)
	crashed, firstEnd := twoWrites(t, l)
	dir := lockDir(t, t.TempDir())
	assert.NoError(t, os.WriteFile(dir.Path(countsName), crashed, 0o600))
	assert.NoError(t, open(t, dir, stopped).Close())
	closed := assert.Must(os.ReadFile(dir.Path(countsName)))

	const advice = "restore it from a backup, or move it away"
	for _, file := range []struct {
		content []byte
		durable int
	}{{crashed, firstEnd}, {closed, len(closed)}} {
		for at := range file.durable {
			flipped := bytes.Clone(file.content)
			flipped[at] ^= 1 << (at % 8)
			wantRefused(t, dir, flipped, advice)
			wantRefused(t, dir, file.content[:at], advice)
		}
	}
	wantRefused(t, dir, []byte(strings.Repeat("some other program's counts\n", 9)), advice)

	assert.NoError(t, os.Rename(dir.Path(countsName), dir.Path("counts.damaged")))
	assert.Equal(t, "keys, once it is moved away", open(t, dir, stopped).Memory().Stats().Keys, 0)
}

func TestAFileOfALaterFormatIsLeftAlone(t *testing.T) {
	content := header{durable: headerSize}.encode()
	content[12] = 2
	binary.LittleEndian.PutUint32(content[40:], crc32.ChecksumIEEE(content[:40]))
	wantRefused(t, lockDir(t, t.TempDir()), content, "it has format 2, and this release reads format 1")
}

// testdata/v1/counts must never change. It has a rewrite, and then a write with
// a second charge to alice and a reset of carol, all at the time of stopped.
func TestFormat1Opens(t *testing.T) {
	path := t.TempDir()
	assert.NoError(t, os.CopyFS(path, os.DirFS("testdata/v1")))
	s := open(t, lockDir(t, path), stopped).Memory()
	for _, l := range rateLimits(time.Hour) {
		for key, want := range map[string]int64{"alice": 30, "2001:db8:85a3::8a2e:370:7334": 1000, "carol": 0, "unseen": 0} {
			assert.Equal(t, l.Kind.String()+" of "+key, s.InUse(l, key), want)
		}
	}
}

func FuzzDecodeBlock(f *testing.F) {
	log := algorithm.State{Used: 1, Last: 1, Fresh: 2, Log: []algorithm.LogEntry{{At: 1, Sum: 1}}}
	f.Add(encodeBlock(nil, []memory.Record{{Class: memory.Draining}, {Class: memory.Logged, State: log}})[4:])
	f.Fuzz(func(t *testing.T, checked []byte) {
		if len(checked) < blockHeaderSize-4 {
			return
		}
		block := append(binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(checked)), checked...)
		records, err := decodeBlock(nil, block)
		if err == nil && !bytes.Equal(encodeBlock(nil, records)[blockHeaderSize:], block[blockHeaderSize:]) {
			t.Errorf("%x reads as %+v, which is written otherwise", block, records)
		}
	})
}
