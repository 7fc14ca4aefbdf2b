package identity

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	maxReply = 1 << 20
	// quietFor spaces the log's reports of one service, which may fail for some keys and not for others.
	quietFor = time.Minute
)

// newHTTPClient follows no redirect, which would carry a key to wherever it pointed.
func newHTTPClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// fetch returns the status of a reply, and its body if that is 200. Its error never holds the URL.
func fetch(client *http.Client, req *http.Request) (status int, body []byte, err error) {
	req.Header.Set("Accept", "application/json")
	reply, err := client.Do(req)
	if err != nil {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err
		}
		return 0, nil, err
	}
	defer reply.Body.Close()
	body, err = io.ReadAll(http.MaxBytesReader(nil, reply.Body, maxReply))
	if reply.StatusCode != http.StatusOK {
		return reply.StatusCode, nil, fmt.Errorf("the reply has status %d", reply.StatusCode)
	}
	return reply.StatusCode, body, err
}

// health follows whether a service answers, and logs the changes.
type health struct {
	log     *slog.Logger
	service string

	mu       sync.Mutex
	failing  bool
	reported bool // the log's last word is that it fails
	loggedAt time.Time
	triedAt  time.Time
}

func (h *health) record(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failing, h.triedAt = err != nil, time.Now()
	switch {
	case h.failing && !h.reported && time.Since(h.loggedAt) >= quietFor:
		h.reported, h.loggedAt = true, time.Now()
		h.log.Warn(h.service+" is failing; earlier answers keep serving", "error", err)
	case !h.failing && h.reported:
		h.reported = false
		h.log.Info(h.service + " answers again")
	}
}

// state reports whether the last call failed, and if so whether it is this caller's turn to try again.
func (h *health) state(every time.Duration) (failing, probe bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if probe = h.failing && time.Since(h.triedAt) >= every; probe {
		h.triedAt = time.Now()
	}
	return h.failing, probe
}
