package accesslog

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func text(log string) Input {
	return Input{Name: "a.log", Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(log)), nil }}
}

// at is a line for path, some seconds after noon.
func at(second int, path string) string {
	return fmt.Sprintf("192.0.2.1 - - [%s] \"GET %s HTTP/1.1\" 200 1\n", time.Date(2025, 3, 3, 12, 0, second, 0, time.UTC).Format(commonLayout), path)
}

func read(o Options, inputs ...Input) (records []*Record, stats Stats, err error) {
	err = Read(context.Background(), inputs, o, func(b Batch) error {
		for _, r := range b.Records {
			records = append(records, &r)
		}
		stats = b.Stats
		return nil
	})
	return records, stats, err
}

func mustRead(t *testing.T, o Options, inputs ...Input) ([]*Record, Stats) {
	t.Helper()
	records, stats, err := read(o, inputs...)
	if err != nil {
		t.Fatal(err)
	}
	return records, stats
}

func summaries(records []*Record) (all []string) {
	for _, r := range records {
		all = append(all, summary(r))
	}
	return all
}

func gzipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, s)
	_ = w.Close()
	return b.String()
}

func TestTheWayAFileWasSavedChangesNothing(t *testing.T) {
	clean := at(0, "/a") + at(1, "/b")
	want, _ := mustRead(t, Options{}, text(clean))
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, log := range map[string]string{
		"BOM":            "\ufeff" + clean,
		"joined BOMs":    "\ufeff" + at(0, "/a") + "\ufeff" + at(1, "/b"),
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"blank lines":    "\n \t\n" + strings.ReplaceAll(clean, "\n", "\n\n"),
		"no last ending": strings.TrimSpace(clean),
		"UTF-16":         wide,
		"gzip":           gzipped(clean),
		"joined gzip":    gzipped(at(0, "/a")) + gzipped(at(1, "/b")),
	} {
		got, stats := mustRead(t, Options{}, Stream(name, iotest.OneByteReader(strings.NewReader(log))))
		if !slices.Equal(summaries(got), summaries(want)) || stats.Skipped != 0 {
			t.Errorf("%s: %q, %+v", name, summaries(got), stats)
		}
	}
}

func TestUnreadableLinesAreCountedAndTheFirstNamed(t *testing.T) {
	records, stats := mustRead(t, Options{}, text(at(0, "/")+"\r\n"+strings.Repeat("junk /?key=secret\n", 9)+at(1, "/")))
	want := Skip{File: "a.log", Line: 3, Reason: errUnknownFormat.Error(), Start: "junk /"}
	if len(records) != 2 || stats.Skipped != 9 || len(stats.Skips) != maxSkips || stats.Skips[0] != want {
		t.Errorf("%d records, %+v", len(records), stats)
	}
}

func TestUselessFilesAreErrors(t *testing.T) {
	whole := gzipped(at(0, "/"))
	for want, inputs := range map[string][]Input{
		"a.log has no readable line (line 2: not in a known format); the supported formats are " + Supported: {text(at(0, "/")), text("\nhello\n")},
		"a.log is empty": {text("\n")},
		"cut short":      {text(whole[:len(whole)-5])},
	} {
		if _, _, err := read(Options{}, inputs...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, stats := mustRead(t, Options{}, text(""), text(at(0, "/"))); len(stats.Empty) != 1 {
		t.Errorf("a log that was just rotated: %+v", stats)
	}
}

func TestAnOverlongLineIsSkippedWithoutBeingHeld(t *testing.T) {
	parts, megabyte := []io.Reader{strings.NewReader(at(0, "/a"))}, strings.Repeat("x", 1<<20)
	for range 12 {
		parts = append(parts, strings.NewReader(megabyte))
	}
	parts = append(parts, strings.NewReader(" "+at(1, "/tail")+at(2, "/b")), strings.NewReader(megabyte))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	records, stats := mustRead(t, Options{}, Stream("long", io.MultiReader(parts...)))
	runtime.ReadMemStats(&after)
	if len(records) != 2 || stats.Skipped != 2 || stats.Skips[0].Line != 2 || stats.Skips[1].Line != 4 {
		t.Errorf("%q, %+v", summaries(records), stats)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
}

func TestFilesAreMergedByTimeAndTiesKeepTheirOrder(t *testing.T) {
	records, _ := mustRead(t, Options{}, text(at(9, "/5")+at(1, "/2")+at(1, "/3")), Stream("-", strings.NewReader(at(0, "/1")+at(5, "/4"))))
	var got string
	for _, r := range records {
		got += r.Target
	}
	if got != "/1/2/3/4/5" {
		t.Error(got)
	}
}

func TestOnlyLinesBeyondTheWindowAreLate(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var first, second strings.Builder
	const lines = MinHeld + 2*sortEvery
	for i := range lines {
		log := &first
		if i%3 == 0 {
			log = &second
		}
		second := i/700 - random.IntN(int(Window.Seconds()))
		log.WriteString(at(second, fmt.Sprint("/", second)))
		if i == 100 {
			log.WriteString(at(1e8, "/stray-date"))
		}
	}
	records, stats := mustRead(t, Options{}, text(first.String()), text(second.String()+at(-3600, "/late")))
	if len(records) != lines+2 || stats.Late != 1 || !slices.IsSortedFunc(records, func(a, b *Record) int { return int(a.Time - b.Time) }) {
		t.Fatalf("%d records, %+v", len(records), stats)
	}
	for _, r := range records {
		if second := r.Time/1e6 - time.Date(2025, 3, 3, 12, 0, 0, 0, time.UTC).Unix(); r.Target != fmt.Sprint("/", second) && r.Target != "/late" && r.Target != "/stray-date" {
			t.Fatalf("the record of second %d has another line's text: %+v", second, r)
		}
	}
}

func TestABusyWindowHoldsNoMoreThanTheCap(t *testing.T) {
	var s sorter
	r := &Record{Time: 1e15}
	for range MaxHeld + 2*sortEvery {
		if s.add(r) {
			s.take(nil, s.ready(r.Time))
		}
	}
	if len(s.held) != MaxHeld || len(s.pages) > (MaxHeld+sortEvery)/pageSize+1 {
		t.Errorf("%d held", len(s.held))
	}
}

type countedFile struct {
	io.Reader
	open *int
}

func (f countedFile) Close() error {
	*f.open--
	return nil
}

func TestRotatedFilesAreOpenedAsTheirTimeComes(t *testing.T) {
	var inputs []Input
	var open, most int
	for i := 50; i > 0; i-- {
		inputs = append(inputs, Input{Open: func() (io.ReadCloser, error) {
			open++
			most = max(most, open)
			return countedFile{strings.NewReader(at(i*300, "/") + at(i*300+200, "/")), &open}, nil
		}})
	}
	if records, _ := mustRead(t, Options{}, inputs...); len(records) != 100 || most != 1 || open != 0 {
		t.Errorf("%d records, %d files open at once, %d left open", len(records), most, open)
	}
}

func TestColoursAndNoBreakSpacesChangeNothing(t *testing.T) {
	for _, file := range []string{"common.log", "combined.log", "nginx.jsonl", "caddy.jsonl", "traefik.jsonl", "alb.log"} {
		clean, err := os.ReadFile("testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := mustRead(t, Options{NeedRequest: true}, text(string(clean)))
		for name, log := range map[string]string{
			"whole lines": regexp.MustCompile(`(?m)^.+$`).ReplaceAllString(string(clean), "\x1b[32m$0\x1b[0m"),
			"numbers":     regexp.MustCompile(`\d+`).ReplaceAllString(string(clean), "\x1b[01;31m\x1b[K$0\x1b[m\x1b[K"),
			"spaces":      strings.ReplaceAll(string(clean), " ", "\u00a0"),
		} {
			if name == "spaces" && strings.HasSuffix(file, ".jsonl") {
				continue
			}
			if got, _ := mustRead(t, Options{NeedRequest: true}, text(log)); !slices.Equal(summaries(got), summaries(want)) {
				t.Errorf("%s, %s: got %q", file, name, summaries(got))
			}
		}
	}
	records, _ := mustRead(t, Options{}, text(`{"ts":1741003200,"ip":"192.0.2.1","path":"/a`+"\u00a0"+`b"}`))
	if records[0].Target != "/a\u00a0b" {
		t.Errorf("a JSON value became %q", records[0].Target)
	}
}
