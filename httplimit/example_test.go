package httplimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
)

func Example() {
	lim, _ := sluice.New("api", sluice.PerMinute(2))
	hello := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	handler := httplimit.Handler(hello, lim, httplimit.ByIP())

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

func ExampleWithLimiter() {
	// One name on one store, so that usage carries over when a client changes plan.
	store := sluice.WithStore(sluice.NewMemoryStore(0))
	free, _ := sluice.New("api", sluice.PerMinute(60), store)
	pro, _ := sluice.New("api", sluice.PerMinute(600), store)
	plans := map[string]*sluice.Limiter{"ada": pro, "root": nil} // nil is unlimited

	user := func(r *http.Request) string { name, _, _ := r.BasicAuth(); return name } // checked by your own authentication
	handler := httplimit.Handler(http.NotFoundHandler(), nil, httplimit.ByFunc(user),
		httplimit.WithLimiter(func(r *http.Request) *sluice.Limiter {
			if plan, listed := plans[user(r)]; listed {
				return plan
			}
			return free
		}))

	for _, name := range []string{"ada", "bob", "root"} {
		r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		r.SetBasicAuth(name, "")
		handler.ServeHTTP(w, r)
		fmt.Printf("%s %q\n", name, w.Header().Get("X-RateLimit-Limit"))
	}
	// Output:
	// ada "600"
	// bob "60"
	// root ""
}
