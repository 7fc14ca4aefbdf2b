package requestlog

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func newLog(out io.Writer) (*Log, *bytes.Buffer) {
	warnings := new(bytes.Buffer)
	return New(out, slog.New(slog.NewTextHandler(warnings, nil))), warnings
}

func TestALineHasTheRecordAndNoKey(t *testing.T) {
	got := encode(&observe.Record{
		Door: observe.Gateway, Began: time.Unix(1711036800, 5e6), RequestID: "r1", Method: "POST",
		Address: netip.MustParseAddr("203.0.113.7"), Client: "acme", Plan: "pro", Status: 200,
		Verdicts: []observe.Verdict{{Rule: "api", Key: "secret"}, {Rule: "trial", Key: "secret", Outcome: observe.ShadowRefused}},
		Model:    "m", Tokens: observe.Tokens{Input: 3, Output: 4},
		Deciding: 12 * time.Microsecond, Serving: 1500 * time.Microsecond, Took: 2 * time.Millisecond,
	})
	assert.Equal(t, "line", string(got), `{"time":"2024-03-21T16:00:00.005Z","request_id":"r1","door":"gateway","method":"POST",`+
		`"address":"203.0.113.7","client":"acme","plan":"pro","outcome":"allowed","status":200,"rules":["api","trial"],"shadow_refused":["trial"],`+
		`"model":"m","input_tokens":3,"output_tokens":4,"decision_ms":0.012,"upstream_ms":1.5,"duration_ms":2}`)
}

func TestAnInventedNameStaysOneShortLine(t *testing.T) {
	name := "a\"\n\x1b\xff" + strings.Repeat("é", 50_000)
	got := encode(&observe.Record{Model: name, Client: name, Method: name})
	if !json.Valid(got) || !utf8.Valid(got) || bytes.ContainsAny(got, "\n\x1b") || len(got) > 1200 {
		t.Errorf("the line has %d bytes: %.300q", len(got), got)
	}
}

func TestEachLineIsWrittenOrCountedWhenTheReaderStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requests = 100_000
		reader, writer := io.Pipe()
		log, warnings := newLog(writer)
		start := time.Now()
		for i := range requests {
			log.All().Finished(&observe.Record{RequestID: strconv.Itoa(i)})
			if i == 0 {
				time.Sleep(gathering)
				synctest.Wait() // the first write is now stuck
			}
		}
		assert.Equal(t, "time spent", time.Since(start), gathering)

		go func() {
			log.Close()
			_ = writer.Close()
		}()
		var lines int64
		for text := range bytes.Lines(assert.Must(io.ReadAll(reader))) {
			var got line
			assert.NoError(t, json.Unmarshal(text, &got))
			lines++
		}
		assert.Equal(t, "written and dropped", lines+log.Dropped(), int64(requests))
		if log.Dropped() == 0 || !strings.Contains(warnings.String(), "lines="+strconv.FormatInt(log.Dropped(), 10)) {
			t.Errorf("%d were dropped, and the warnings are: %s", log.Dropped(), warnings)
		}
	})
}

func TestCloseGivesUpOnAReaderThatNeverReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log, warnings := newLog(writer)
		log.All().Finished(new(observe.Record))
		log.Close()
		assert.Equal(t, "warned", strings.Contains(warnings.String(), "last lines are lost"), true)

		assert.NoError(t, reader.Close())
		time.Sleep(time.Second)
		assert.Equal(t, "dropped once the write fails", log.Dropped(), int64(1))
	})
}

func TestAPieceEndsWithALine(t *testing.T) {
	short, long := strings.Repeat("s", 1499)+"\n", strings.Repeat("l", maxWrite)+"\n"
	assert.Equal(t, "of short lines", string(firstPiece([]byte(short+short+short))), short+short)
	assert.Equal(t, "of a long line", string(firstPiece([]byte(long+short))), long)
}
