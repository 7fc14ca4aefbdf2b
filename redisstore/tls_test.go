package redisstore

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/store/redisurl"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// startNamedServers runs a Cluster of one node and a Sentinel with its primary.
// They announce IP addresses, and their certificate is for one host name only. The
// node announces a plain port too. It returns their URLs, with HOST in place of the host.
func startNamedServers(t *testing.T, name string) (urls []string) {
	cert, key, roots := testprog.SelfSigned(t, name)
	args := []string{"--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert, "--tls-auth-clients", "no"}

	node := redistest.StartTLSAndPlain(t, append(args, "--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-announce-ip", "127.0.0.1")...)
	admin := redis.NewClient(&redis.Options{Addr: node.Addr, TLSConfig: &tls.Config{RootCAs: roots, ServerName: name}, ReadTimeout: time.Minute})
	defer admin.Close()
	assert.NoError(t, admin.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	redistest.Await(t, "the node to serve", func() bool {
		return strings.Contains(admin.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})
	sentinel := redistest.StartTLSSentinel(t, redistest.StartTLS(t, args...), args...)

	for _, url := range []string{"rediss+cluster://" + node.Addr, "rediss+sentinel://" + sentinel.Addr + "/main"} {
		urls = append(urls, strings.Replace(url, "127.0.0.1", "HOST", 1)+"?ca_file="+cert)
	}
	return urls
}

func TestServersThatAnnounceAddressesMayHaveACertificateForTheURLsHost(t *testing.T) {
	t.Parallel()
	for _, url := range startNamedServers(t, "localhost") {
		byName, byAddress := strings.Replace(url, "HOST", "localhost", 1), strings.Replace(url, "HOST", "127.0.0.1", 1)
		works(t, open(t, byName))
		works(t, open(t, byAddress+"&server_name=localhost"))
		turnedDown(t, byAddress, "?server_name=NAME")
		turnedDown(t, byName+"&server_name=other.test", "certificate is not trusted")
	}
}

func TestAnAnnouncedAddressStillNeedsATrustedCertificateForOneOfItsNames(t *testing.T) {
	for _, c := range []struct {
		what           string
		names          []string // none stands for the address
		known, trusted bool
	}{
		{"for the URL's host", []string{"redis.test"}, true, true},
		{"for the address", nil, true, true},
		{"for another name", []string{"other.test"}, true, false},
		{"of an unknown authority", []string{"redis.test"}, false, false},
	} {
		cert, key, _ := testprog.SelfSigned(t, c.names...)
		server := redistest.StartTLS(t, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert, "--tls-auth-clients", "no")
		u := &redisurl.URL{Addrs: []string{"redis.test:6379"}, CAFile: cert}
		if !c.known {
			u.CAFile, _, _ = testprog.SelfSigned(t, c.names...)
		}
		conn, err := assert.Must(newTLSDialer(u, time.Minute))(t.Context(), "tcp", server.Addr)
		if err == nil {
			_ = conn.Close()
		}
		assert.Equal(t, "a certificate "+c.what+" is trusted", err == nil, c.trusted)
	}
}
