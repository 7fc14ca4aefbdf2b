package redistest

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

// Sentinel is a primary, its replica, and one Sentinel that promotes the
// replica when the primary has been silent for a second.
type Sentinel struct {
	Primary, Replica, Monitor *Server
}

// StartSentinel runs the three servers and waits until the replica is in step.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Primary: Start(t, "--repl-diskless-sync-delay", "0")}
	host, port, _ := net.SplitHostPort(s.Primary.Addr)
	s.Replica = Start(t, "--replicaof", host, port)
	// A Sentinel looks for replicas at its start, and then only every 10 s.
	Await(t, "the replica to connect", func() bool {
		return strings.Contains(s.Replica.client.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
	config := fmt.Sprintf(`sentinel monitor main %s %s 1
sentinel down-after-milliseconds main 1000
sentinel failover-timeout main 3000
`, host, port)
	s.Monitor = start(t, config, func(port string) []string {
		return []string{"--port", port, "--sentinel"}
	})
	Await(t, "the Sentinel to see the replica", func() bool {
		replicas := s.Monitor.client.Do(t.Context(), "sentinel", "replicas", "main").Val()
		return strings.Contains(fmt.Sprint(replicas), "master-link-status:ok")
	})
	return s
}

// URL is the group's address as a store URL.
func (s *Sentinel) URL() string { return "redis+sentinel://" + s.Monitor.Addr + "/main" }

// StartTLSSentinel runs a Sentinel that speaks only TLS, and watches primary under
// the name "main". The arguments are those of StartTLS.
func StartTLSSentinel(t testing.TB, primary *Server, args ...string) *Server {
	t.Helper()
	host, port, _ := net.SplitHostPort(primary.Addr)
	config := fmt.Sprintf("sentinel monitor main %s %s 1\n", host, port)
	return start(t, config, func(port string) []string {
		return append([]string{"--port", "0", "--tls-port", port, "--tls-replication", "yes", "--sentinel"}, args...)
	})
}
