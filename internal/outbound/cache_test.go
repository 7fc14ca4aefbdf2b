package outbound

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

const (
	chunk = "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n"
	done  = "data: [DONE]\n\n"
)

func caching(t *testing.T, next Sender, maxBytes int64) *Cache {
	c := NewCache(next, time.Minute, maxBytes, nil)
	t.Cleanup(func() { c.replies.StopAllGoroutines() })
	return c
}

func TestARepeatIsAnsweredLocallyUntilItExpires(t *testing.T) {
	for _, answer := range []canned{reply(200, `{"id":1}`, "X-RateLimit-Remaining", "3", "Set-Cookie", "a=b"), events(chunk + done)} {
		synctest.Test(t, func(t *testing.T) {
			s := script(t, answer)
			c := caching(t, s, 1<<20)
			first := chat(t, c, "X-Stainless-Retry-Count", "0")
			time.Sleep(59 * time.Second)
			second := chat(t, c, "X-Stainless-Retry-Count", "1")
			if first.header.Get(CacheHeader) != "miss" || second.header.Get(CacheHeader) != "hit" || second.body != answer.body || s.count() != 1 {
				t.Errorf("got %+v, then %+v", first, second)
			}
			if second.header.Get("Age") != "59" || second.header.Get("X-RateLimit-Remaining")+second.header.Get("Set-Cookie") != "" {
				t.Errorf("the hit has the headers %v", second.header)
			}
			time.Sleep(2 * time.Second)
			if chat(t, c); s.count() != 2 {
				t.Error("an expired reply was served")
			}
		})
	}
}

func TestRequestsThatDifferNeverShareAReply(t *testing.T) {
	s := script(t, reply(200, "{}"))
	c := caching(t, s, 1<<20)
	for round := range 2 {
		for _, header := range []string{"Authorization", "X-Api-Key", "Cookie", "Accept-Language", "X-Homemade-Login"} {
			chat(t, c, header, "a")
			chat(t, c, header, "b")
		}
		do(t.Context(), c, "POST", chatURL+"?v=2", chatBody)
		do(t.Context(), c, "POST", chatURL, chatBody+" ")
		exchange(t, c, Caller{Scope: "alice"})
		exchange(t, c, Caller{Scope: "bob"})
		if s.count() != 14 {
			t.Errorf("round %d: %d calls, want 14", round, s.count())
		}
	}
}

func TestWhatIsNotStored(t *testing.T) {
	for _, c := range []struct {
		name, url, body string
		answer          canned
		headers         []string
	}{
		{"an error", chatURL, chatBody, reply(500, "{}"), nil},
		{"an error in a 200", chatURL, chatBody, reply(200, `{"error":{}}`), nil},
		{"half a reply", chatURL, chatBody, reply(200, `{"id":`), nil},
		{"a stream that stops short", chatURL, chatBody, events(chunk), nil},
		{"a stream with an error", chatURL, chatBody, events(chunk + "data: {\"error\":{}}\n\n" + done), nil},
		{"no-store on the reply", chatURL, chatBody, reply(200, "{}", "Cache-Control", "private, No-Store"), nil},
		{"no-store on the request", chatURL, chatBody, reply(200, "{}"), []string{"Cache-Control", "no-store"}},
		{"no-cache on the request", chatURL, chatBody, reply(200, "{}"), []string{"Cache-Control", "no-cache"}},
		{"a reply that varies on anything", chatURL, chatBody, reply(200, "{}", "Vary", "*"), nil},
		{"a POST that does something", "http://api.test/orders", chatBody, reply(200, "{}"), nil},
		{"a message to a person", "http://api.test/channels/1/messages", `{"content":"Hi"}`, reply(200, "{}"), nil},
		{"a reply beyond a quarter of the cache", chatURL, chatBody, reply(200, "{}"+strings.Repeat(" ", 1<<20)), nil},
	} {
		s := script(t, c.answer)
		cache := caching(t, s, 1<<20)
		for range 2 {
			if got := do(t.Context(), cache, "POST", c.url, c.body, c.headers...); got.body != c.answer.body || got.err != nil {
				t.Errorf("%s: got %d bytes, %v", c.name, len(got.body), got.err)
			}
		}
		if s.count() != 2 {
			t.Errorf("%s was stored", c.name)
		}
	}
}

func TestABrokenReplyFailsItsReaderAndIsNotStored(t *testing.T) {
	s := serve(t, func(int, *http.Request) (*http.Response, error) {
		resp := reply(200, "").response()
		resp.Body = io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errReset)))
		return resp, nil
	})
	c := caching(t, s, 1<<20)
	if first, second := get(t, c), get(t, c); !errors.Is(first.err, errReset) || second.body != "half" || s.count() != 2 {
		t.Errorf("got %+v and %+v from %d calls", first, second, s.count())
	}
}

// trickle answers after a second, and then sends one event a second.
func trickle(t *testing.T) *server {
	return serve(t, func(_ int, req *http.Request) (*http.Response, error) {
		time.Sleep(time.Second)
		r, w := io.Pipe()
		go func() {
			for _, event := range []string{chunk, chunk, done} {
				_, _ = io.WriteString(w, event)
				select {
				case <-time.After(time.Second):
				case <-req.Context().Done():
					w.CloseWithError(context.Canceled)
					return
				}
			}
			w.Close()
		}()
		resp := events("").response()
		resp.Body = r
		return resp, nil
	})
}

func TestRequestsInFlightShareOneCallThatOutlivesItsMaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := trickle(t)
		c := caching(t, s, 1<<20)
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		var wg sync.WaitGroup
		wg.Go(func() {
			if got := do(ctx, c, "POST", chatURL, chatBody); got.body != chunk || !errors.Is(got.err, context.DeadlineExceeded) {
				t.Errorf("the first caller got %+v", got)
			}
		})
		synctest.Wait()
		together(20, func(i int) {
			time.Sleep(time.Duration(i) * 150 * time.Millisecond)
			if got := chat(t, c); got.body != chunk+chunk+done || got.header.Get(CacheHeader) != "hit" {
				t.Errorf("caller %d got %+v", i, got)
			}
		})
		if wg.Wait(); s.count() != 1 || len(c.flights) != 0 {
			t.Errorf("%d calls, %d flights left", s.count(), len(c.flights))
		}
	})
}

func TestACallEndsWhenItsLastReaderLeaves(t *testing.T) {
	for read, calls := range map[string]int{chunk: 2, chunk + chunk + done: 1} {
		synctest.Test(t, func(t *testing.T) {
			s := trickle(t)
			c := caching(t, s, 1<<20)
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, chatURL, strings.NewReader(chatBody))
			resp, err := AsTransport(c).RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := io.ReadFull(resp.Body, make([]byte, len(read))); err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			if time.Sleep(2 * linger); s.open.Load() != 0 {
				t.Error("the call went on with no reader")
			}
			if chat(t, c); s.count() != calls {
				t.Errorf("after reading %q: %d calls, want %d", read, s.count(), calls)
			}
		})
	}
}

func TestAFailureIsNotShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, func(n int, _ *http.Request) (*http.Response, error) {
			time.Sleep(time.Second)
			return reply(500-min(n, 1)*300, "{}").response(), nil
		})
		c := caching(t, s, 1<<20)
		statuses := make([]int, 2)
		together(2, func(i int) { statuses[i] = chat(t, c).status })
		if statuses[0]+statuses[1] != 700 {
			t.Errorf("got %v", statuses)
		}
	})
}

func TestTheCacheStaysWithinItsSize(t *testing.T) {
	c := caching(t, script(t, reply(200, strings.Repeat("x", 10_000))), 100_000)
	for i := range 200 {
		get(t, c, "Page", strconv.Itoa(i))
	}
	if c.replies.CleanUp(); c.replies.EstimatedSize() > 10 || c.replies.EstimatedSize() == 0 {
		t.Errorf("it holds %d replies of 10 kB", c.replies.EstimatedSize())
	}
}
