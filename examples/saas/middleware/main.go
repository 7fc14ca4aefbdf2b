// The SaaS policy inside a Go program that has its own authentication:
//
//	go run ./examples/saas/middleware -policy examples/saas/policy.yaml
//	curl -i -H 'Cookie: session=sample-session' http://127.0.0.1:8080/api/orders
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/sluice/sluice/policy"
)

type account struct{ id, plan string }

type accountKey struct{}

// authenticate stands for the program's own session check.
func authenticate(next http.Handler) http.Handler {
	sessions := map[string]account{"sample-session": {id: "hobby", plan: "free"}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cookie, err := r.Cookie("session"); err == nil {
			a, ok := sessions[cookie.Value]
			if !ok {
				http.Error(w, "unknown session", http.StatusUnauthorized)
				return
			}
			r = r.WithContext(context.WithValue(r.Context(), accountKey{}, a))
		}
		next.ServeHTTP(w, r)
	})
}

// client tells the policy what authenticate found.
func client(r *http.Request) policy.Client {
	a, _ := r.Context().Value(accountKey{}).(account)
	return policy.Client{ID: a.id, Plan: a.plan}
}

func newHandler(p *policy.Policy) http.Handler {
	api := http.NewServeMux()
	api.HandleFunc("GET /api/orders", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, `{"orders":[]}`)
	})
	// The flood guard comes before authentication, and the plans after it.
	return p.InstanceHandler(authenticate(p.Handler(api)))
}

func main() {
	file := flag.String("policy", "policy.yaml", "the policy file")
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()

	ctx := context.Background()
	p, err := policy.Load(ctx, *file, policy.WithClient(client))
	if err != nil {
		log.Fatal(err)
	}
	go p.Watch(ctx)

	server := &http.Server{Addr: *listen, Handler: newHandler(p), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
