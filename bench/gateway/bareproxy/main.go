// Bareproxy is httputil.ReverseProxy with a buffer pool and kept connections,
// and no limits: what forwarding alone costs with the standard library.
// Told to refuse, it gives every request but the first an empty 429, which is
// the least that a refusal can cost there.
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
)

type pool struct{ sync.Pool }

func (p *pool) Get() []byte  { return p.Pool.Get().(*[32 << 10]byte)[:] }
func (p *pool) Put(b []byte) { p.Pool.Put((*[32 << 10]byte)(b)) }

func main() {
	listen, upstream := os.Args[1], &url.URL{Scheme: "http", Host: os.Args[2]}
	if os.Args[3] == "true" {
		var used atomic.Bool
		log.Fatal(http.ListenAndServe(listen, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if used.Swap(true) {
				w.WriteHeader(http.StatusTooManyRequests)
			}
		})))
	}
	log.Fatal(http.ListenAndServe(listen, &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(upstream) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: &pool{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
	}))
}
