//go:build linux

package soak

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

// A record is what a client knows of one request. The decision fell between
// sent and answered, and a slot was held from answered to left.
type record struct {
	id, flow             string
	gateway              int
	sent, answered, left time.Time
	status               int   // 0 if no reply began
	alone                bool  // the gateway decided without Redis
	abandoned            bool  // the client hung up on purpose
	killed               bool  // its gateway was killed before it ended
	tokens               int64 // the output that a whole stream reported
	err                  error
}

func (r record) admitted() bool { return r.status == http.StatusOK }

// traffic is the clients of one round. They all have the round's name as their key.
type traffic struct {
	key      string
	gateways []*gateway
	serial   atomic.Int64
	stopping atomic.Bool
	workers  sync.WaitGroup

	mu      sync.Mutex
	records []record
}

func startTraffic(key string, gateways []*gateway) *traffic {
	tr := &traffic{key: key, gateways: gateways}
	for i, f := range flows() {
		for worker := range f.workers {
			dice := rand.New(rand.NewPCG(uint64(i), uint64(worker)))
			tr.workers.Go(func() {
				for !tr.stopping.Load() {
					r := tr.send(f, dice)
					tr.mu.Lock()
					tr.records = append(tr.records, r)
					tr.mu.Unlock()
					time.Sleep(time.Duration(dice.IntN(20)) * time.Millisecond)
				}
			})
		}
	}
	return tr
}

func (tr *traffic) stop() []record {
	tr.stopping.Store(true)
	tr.workers.Wait()
	return tr.records
}

// since returns the records of the requests sent after a time.
func (tr *traffic) since(start time.Time) []record {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return where(tr.records, func(r record) bool { return r.sent.After(start) })
}

func where(records []record, keep func(record) bool) []record {
	return slices.DeleteFunc(slices.Clone(records), func(r record) bool { return !keep(r) })
}

func (tr *traffic) send(f flow, dice *rand.Rand) record {
	r := record{id: fmt.Sprint(tr.key, "-", tr.serial.Add(1)), flow: f.name, gateway: dice.IntN(instances)}
	for !tr.gateways[r.gateway].rotation.TryRLock() {
		r.gateway = (r.gateway + 1) % instances
	}
	g := tr.gateways[r.gateway]
	killed := g.killed

	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	key, path, body := tr.key, "/"+f.name+"/", r.id
	switch f.name {
	case "crowd":
		key = r.id
	case "stream":
		path += "chat/completions"
		body = fmt.Sprintf(`{"model":"m","stream":true,"stream_options":{"include_usage":true},"max_tokens":%d,`+
			`"messages":[{"role":"user","content":"What is a sluice?"}]}`, reserved)
	}
	if (f.name == "stream" || f.name == "queue") && dice.IntN(3) == 0 {
		// The moment may fall before the decision, in the queue, or in the reply.
		defer time.AfterFunc(time.Duration(dice.IntN(1<<dice.IntN(19)))*time.Microsecond, hangUp).Stop()
	}
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+g.addr+path, strings.NewReader(body))
	req.Header = http.Header{"X-Client": {key}, "X-Id": {r.id}}

	r.sent = time.Now()
	resp, err := g.client.Do(req)
	r.answered = time.Now()
	g.rotation.RUnlock()
	if err == nil {
		defer resp.Body.Close()
		r.status = resp.StatusCode
		limit, missing := strconv.Atoi(resp.Header.Get("X-RateLimit-Limit"))
		want := f.limit
		if f.name == "held" && !r.admitted() {
			want = slots // a refusal shows the limit that refused
		}
		r.alone = resp.Header.Get("Sluice-Degraded") == "true"
		err = r.read(resp, dice)
		if showsShare := missing == nil && limit != want; showsShare != r.alone && err == nil {
			err = fmt.Errorf("it shows a limit of %d, and Sluice-Degraded is %v", limit, r.alone)
		}
	}
	r.left = time.Now()
	r.killed = killed.Load()
	r.abandoned = err != nil && ctx.Err() != nil
	if !r.abandoned && !r.killed {
		r.err = err
	}
	return r
}

// read returns an error unless the reply is whole, and this request's own.
func (r *record) read(resp *http.Response, dice *rand.Rand) error {
	switch {
	case r.admitted() && r.flow == "held":
		time.Sleep(time.Duration(dice.IntN(100)) * time.Millisecond) // the reply lasts until the client leaves
		return nil
	case r.admitted() && r.flow == "stream":
		lines, done := bufio.NewScanner(resp.Body), false
		for lines.Scan() {
			data := strings.TrimPrefix(lines.Text(), "data: ")
			r.tokens += gjson.Get(data, "usage.completion_tokens").Int()
			done = done || data == "[DONE]"
		}
		if lines.Err() == nil && (!done || r.tokens == 0) {
			return errors.New("the stream lacks its usage or its end")
		}
		return lines.Err()
	}
	body, err := io.ReadAll(resp.Body)
	want := map[int]string{
		http.StatusOK: r.id, http.StatusTooManyRequests: "RATE_LIMIT_EXCEEDED", http.StatusServiceUnavailable: "RATE_LIMITER_UNAVAILABLE",
	}[r.status]
	if err == nil && want != string(body) && (want == "" || want != gjson.GetBytes(body, "error.code").Str) {
		return fmt.Errorf("%s: %s", resp.Status, body)
	}
	return err
}
