package redistest

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Relay stands between clients and a server on loopback. It plays a network
// that is slow, stalls or breaks.
type Relay struct {
	Addr string // host:port

	target     string
	goroutines sync.WaitGroup

	mu          sync.Mutex
	changed     *sync.Cond // signals a change of held
	delay       time.Duration
	held        [2]bool // by direction
	refusing    bool
	rewrite     *strings.Replacer
	connections map[net.Conn]bool
	accepted    int
}

type direction int

const (
	toServer direction = iota
	toClient
)

// StartRelay relays to the server at target until the test ends.
func StartRelay(t testing.TB, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{Addr: listener.Addr().String(), target: target, connections: map[net.Conn]bool{}}
	r.changed = sync.NewCond(&r.mu)
	r.goroutines.Go(func() { r.accept(listener) })
	t.Cleanup(func() {
		_ = listener.Close()
		r.Refuse(true)
		r.Cut()
		r.Resume()
		r.goroutines.Wait()
	})
	return r
}

// URL is the relay's address as a store URL.
func (r *Relay) URL() string { return "redis://" + r.Addr }

// SetDelay adds the given time to every round trip, half of it in each
// direction. Bytes in flight overlap, as they do on a long wire.
func (r *Relay) SetDelay(roundTrip time.Duration) {
	r.update(func() { r.delay = roundTrip / 2 })
}

// Pause holds all bytes, in both directions, until Resume.
func (r *Relay) Pause() {
	r.update(func() { r.held = [2]bool{toServer: true, toClient: true} })
}

// HoldReplies lets commands reach the server, and holds its replies until Resume.
func (r *Relay) HoldReplies() {
	r.update(func() { r.held = [2]bool{toClient: true} })
}

// Resume delivers what was held, and all that follows.
func (r *Relay) Resume() {
	r.update(func() { r.held = [2]bool{} })
}

// Cut closes the connections that are open. Their bytes in flight are lost.
func (r *Relay) Cut() {
	r.update(func() {
		for connection := range r.connections {
			_ = connection.Close()
		}
		clear(r.connections)
	})
}

// Refuse sets whether new connections are closed at once.
func (r *Relay) Refuse(refuse bool) {
	r.update(func() { r.refusing = refuse })
}

// Rewrite replaces some bytes by others in what clients send, as a proxy might.
// It does not see bytes that are split between two reads.
func (r *Relay) Rewrite(from, to string) {
	r.update(func() { r.rewrite = strings.NewReplacer(from, to) })
}

// Connections is how many connections have been relayed so far.
func (r *Relay) Connections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accepted
}

func (r *Relay) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.changed.Broadcast()
}

func (r *Relay) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		if !r.connect(client) {
			_ = client.Close()
		}
	}
}

// connect joins a client to the server, and reports whether it did.
func (r *Relay) connect(client net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refusing {
		return false
	}
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return false
	}
	r.accepted++
	r.connections[client] = true
	r.connections[server] = true
	r.forward(client, server, toServer)
	r.forward(server, client, toClient)
	return true
}

// A chunk is the bytes of one read, and when they were read.
type chunk struct {
	bytes []byte
	read  time.Time
}

// forward starts to copy one direction of a connection.
func (r *Relay) forward(from, to net.Conn, way direction) {
	inFlight := make(chan chunk, 4096)
	r.goroutines.Go(func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- chunk{bytes: append([]byte(nil), buffer[:n]...), read: time.Now()}
		}
	})
	r.goroutines.Go(func() {
		defer to.Close()
		for c := range inFlight {
			r.waitUntilDue(c, way)
			_, _ = to.Write(r.rewritten(c.bytes, way)) // after a failure the rest is only drained
		}
	})
}

func (r *Relay) rewritten(bytes []byte, way direction) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if way != toServer || r.rewrite == nil {
		return bytes
	}
	return []byte(r.rewrite.Replace(string(bytes)))
}

func (r *Relay) waitUntilDue(c chunk, way direction) {
	r.mu.Lock()
	due := c.read.Add(r.delay)
	r.mu.Unlock()
	time.Sleep(time.Until(due))

	r.mu.Lock()
	defer r.mu.Unlock()
	for r.held[way] {
		r.changed.Wait()
	}
}
