package sdk

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/openai/openai-go/v3/option"

	"github.com/sluice/sluice/internal/llm/fakellm"
	"github.com/sluice/sluice/internal/testkit/servertest"
)

func TestAThousandCallersThroughTheGatewayLoseNoCall(t *testing.T) {
	const callers, perSecond = 1000, 400
	model := new(fakellm.Provider)
	var mu sync.Mutex
	var second, used int64
	api := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		if now := time.Now().Unix(); now != second {
			second, used = now, 0
		}
		used++
		left, reset := perSecond-used, second+1
		mu.Unlock()
		w.Header().Set("X-RateLimit-Limit", strconv.Itoa(perSecond))
		w.Header().Set("X-RateLimit-Remaining", fmt.Sprint(max(left, 0)))
		w.Header().Set("X-RateLimit-Reset", fmt.Sprint(reset))
		if left < 0 {
			http.Error(w, `{"error":{"code":"rate_limit_exceeded"}}`, http.StatusTooManyRequests)
			return
		}
		model.ServeHTTP(w, r)
	})
	base := servertest.Gateway(t, fmt.Sprintf("upstreams: [{targets: [{url: %q, api: openai, api_key: k}]}]", api))
	transport := new(http.Transport)
	defer transport.CloseIdleConnections()
	chat := chatClient(base, option.WithMaxRetries(0), option.WithHTTPClient(&http.Client{Transport: transport}))

	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			if _, err := chat.New(t.Context(), greeting(strconv.Itoa(i))); err != nil {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); model.Calls() != callers {
		t.Errorf("the model answered %d calls", model.Calls())
	}
}
