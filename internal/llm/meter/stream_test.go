package meter_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"
)

func textEvent(text string) string {
	return `data: {"choices":[{"delta":{"content":"` + text + `"}}],"usage":null}` + "\r\n\r\n"
}

type compressor interface {
	io.WriteCloser
	Flush() error
}

func compressors() map[string]func(io.Writer) compressor {
	return map[string]func(io.Writer) compressor{
		"gzip":    func(w io.Writer) compressor { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) compressor { return zlib.NewWriter(w) },
		"br":      func(w io.Writer) compressor { return brotli.NewWriter(w) },
		"zstd":    func(w io.Writer) compressor { z, _ := zstd.NewWriter(w); return z },
	}
}

func compress(coding, text string) string {
	var b bytes.Buffer
	z := compressors()[coding](&b)
	_, _ = io.WriteString(z, text)
	_ = z.Close()
	return b.String()
}

func wantNext(t *testing.T, stream io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(stream, got); err != nil || string(got) != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestTheClientSeesAUsageChunkOnlyIfItAsked(t *testing.T) {
	before, usage := ": ping\n\n"+textEvent("one two"), "data: "+usageReply(11, 0, 9)+"\r\n\r\n"
	const after = "data: {\"choices\":[],\"moderation\":{},\"usage\":null}\n\ndata: [DONE]"
	upstream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		stream := before + after
		if gjson.GetBytes(request, "stream_options.include_usage").Bool() {
			stream = before + usage + after
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for i := range len(stream) {
			_, _ = w.Write([]byte{stream[i]})
			w.(http.Flusher).Flush()
		}
	})
	for _, c := range []struct {
		llm, fields, want string
		input, output     int64
	}{
		{"", "", before + after, 11, 9},
		{"", `"stream_options":{"include_usage":false},`, before + after, 11, 9},
		{"", `"stream_options":{"include_usage":true},`, before + usage + after, 11, 9},
		{"stream_usage: false", "", before + after, 20, 2},
		{"api: mistral-chat", "", before + after, 20, 2},
	} {
		g := start(t, rule(1000, 1000, c.llm), upstream)
		if _, got := g.post(200, chatPath, prompt(20, `"stream":true,`+c.fields)); got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.llm, c.fields, got, c.want)
		}
		g.wantUsed(c.input, c.output)
	}
}

// The upstream sends an event only when the client has the one before, so a
// gateway that held one back would hang.
func TestEachEventArrivesBeforeTheNextIsSent(t *testing.T) {
	for _, coding := range []string{"", "gzip", "deflate", "br", "zstd"} {
		events := make(chan string)
		g := start(t, rule(1000, 1000, ""), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			out, flush := io.Writer(w), func() error { return nil }
			if coding != "" {
				w.Header().Set("Content-Encoding", coding)
				z := compressors()[coding](w)
				defer z.Close()
				out, flush = z, z.Flush
			}
			w.(http.Flusher).Flush()
			for event := range events {
				_, _ = io.WriteString(out, event)
				_ = flush()
				w.(http.Flusher).Flush()
			}
		}))
		reply, err := g.open(t.Context(), chatPath, prompt(20, `"stream":true,`))
		if err != nil {
			t.Fatal(err)
		}
		for _, event := range []string{textEvent("one"), textEvent(" two")} {
			events <- event
			wantNext(t, reply.Body, event)
		}
		events <- "data: " + usageReply(11, 0, 9) + "\n\n"
		close(events)
		if rest, err := io.ReadAll(reply.Body); err != nil || len(rest) > 0 {
			t.Errorf("%s: after the last event came %q, %v", coding, rest, err)
		}
		g.wantUsed(11, 9)
	}
}

func TestCompressedRepliesPassUnchangedAndAreMetered(t *testing.T) {
	for coding := range compressors() {
		sent := compress(coding, usageReply(11, 0, 9))
		g := start(t, rule(1000, 1000, ""), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			wantHeaders(t, r.Header, "Accept-Encoding", coding+";q=0.5")
			replying(200, sent, "Content-Encoding", coding)(w, r)
		}))
		if _, got := g.post(200, chatPath, prompt(20, ""), "Accept-Encoding", "lzma, "+coding+";q=0.5, *"); got != sent {
			t.Errorf("%s: got %q, want %q", coding, got, sent)
		}
		g.wantUsed(11, 9)
	}
}

func TestAClientThatHangsUpPaysForWhatWasProduced(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		ctx, hangUp := context.WithCancel(t.Context())
		g := start(t, store+rule(1000, 1000, ""), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if request, _ := io.ReadAll(r.Body); gjson.GetBytes(request, "stream").Bool() {
				replying(200, textEvent("one two three"), "Content-Type", "text/event-stream")(w, r)
				w.(http.Flusher).Flush()
			} else {
				hangUp()
			}
			<-r.Context().Done()
		}))
		reply, err := g.open(t.Context(), chatPath, prompt(20, `"stream":true,`))
		if err != nil {
			t.Fatal(err)
		}
		wantNext(t, reply.Body, textEvent("one two three"))
		_ = reply.Body.Close()
		g.wantUsed(20, 3)

		if _, err := g.open(ctx, chatPath, prompt(20, "")); err == nil {
			t.Fatal("a cancelled call got a reply")
		}
		g.wantUsed(20, 0)
	})
}
