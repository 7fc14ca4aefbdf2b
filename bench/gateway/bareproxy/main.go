// Bareproxy is httputil.ReverseProxy with a buffer pool and kept connections,
// and no limits: what forwarding alone costs with the standard library.
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
)

type pool struct{ sync.Pool }

func (p *pool) Get() []byte  { return p.Pool.Get().(*[32 << 10]byte)[:] }
func (p *pool) Put(b []byte) { p.Pool.Put((*[32 << 10]byte)(b)) }

func main() {
	listen, upstream := os.Args[1], &url.URL{Scheme: "http", Host: os.Args[2]}
	log.Fatal(http.ListenAndServe(listen, &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(upstream) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: &pool{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
	}))
}
