// Package redisurl reads the URL of a store.
//
// No error of this package holds any part of a password.
package redisurl

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Topology is how the servers are arranged.
type Topology int

// The topologies.
const (
	Single Topology = iota
	Unix
	Cluster
	Sentinel
)

// URL is where a store is and how to log in to it.
type URL struct {
	Topology Topology
	Addrs    []string // host:port, or the path of a socket
	Master   string   // the name that the Sentinels know the primary by
	DB       int

	Username, Password                 string
	SentinelUsername, SentinelPassword string

	TLS                       bool
	CAFile, CertFile, KeyFile string
	ServerName                string // the name in the servers' certificates, if it is not their host's

	// CrossSlot lets one run of a script use keys of all the slots of a Cluster node.
	CrossSlot bool
}

// Parse reads a store URL. It opens no file and no connection.
func Parse(raw string) (*URL, error) {
	u, err := parse(strings.TrimSpace(raw))
	if err != nil {
		return nil, fmt.Errorf("store URL %q: %w", Redact(raw), err)
	}
	return u, nil
}

// Redact hides everything in a URL that may be a secret, even in one that does
// not parse.
func Redact(raw string) string {
	scheme, rest := "", strings.TrimSpace(raw)
	if i := strings.Index(rest, "://"); i >= 0 && !strings.ContainsAny(rest[:i], ":@") {
		scheme, rest = rest[:i+3], rest[i+3:]
	}
	// Options follow a ? in a URL, and a comma in a .NET connection string.
	options := strings.IndexAny(rest, "?#=")
	at := strings.LastIndex(rest, "@")
	if options >= 0 && options < at {
		return scheme + "***"
	}
	if options >= 0 {
		rest = rest[:options+1] + "***"
	}
	if at >= 0 {
		rest = "***" + rest[at:]
	}
	return scheme + rest
}

func parse(raw string) (*URL, error) {
	u := &URL{}
	scheme, rest, _ := strings.Cut(raw, "://")
	scheme = strings.ToLower(scheme)
	switch scheme {
	case "redis", "rediss":
	case "redis+cluster", "rediss+cluster":
		u.Topology = Cluster
	case "redis+sentinel", "rediss+sentinel":
		u.Topology = Sentinel
	case "unix":
		u.Topology = Unix
	default:
		return nil, errors.New("it must begin with redis://, rediss://, unix://, redis+cluster:// or redis+sentinel://, as in redis://127.0.0.1:6379")
	}
	u.TLS = strings.HasPrefix(scheme, "rediss")

	// net/url reads one host, so the list is taken out first.
	end := strings.IndexAny(rest+"/", "/?#")
	begin := strings.LastIndex(rest[:end], "@") + 1
	parsed, err := url.Parse("redis://" + rest[:begin] + "host" + rest[end:])
	if err != nil || strings.Contains(rest, "#") || u.Topology != Unix && strings.Contains(rest[end:], "@") {
		return nil, errors.New("special characters in a password must be percent-encoded: write %2F for /, %3F for ?, %23 for #, %40 for @, %25 for % and %20 for a space")
	}
	if parsed.User != nil {
		var ok bool
		u.Username = parsed.User.Username()
		if u.Password, ok = parsed.User.Password(); !ok {
			return nil, errors.New("write USER:PASSWORD@ or :PASSWORD@ before the host")
		}
	}
	return u, errors.Join(u.readLocation(rest[begin:end], parsed.Path), u.readOptions(parsed.RawQuery))
}

func (u *URL) readLocation(hosts, path string) error {
	if u.Topology == Unix {
		if hosts != "" || path == "" {
			return errors.New("write the socket's full path, as in unix:///run/redis/redis.sock")
		}
		u.Addrs = []string{path}
		return nil
	}
	path, defaultPort := strings.Trim(path, "/"), "6379"
	if u.Topology == Sentinel {
		defaultPort = "26379"
		if u.Master, path, _ = strings.Cut(path, "/"); u.Master == "" {
			return errors.New("the primary's name is missing; write redis+sentinel://HOST:PORT/NAME")
		}
	}
	for host := range strings.SplitSeq(hosts, ",") {
		addr, err := readAddr(strings.TrimSpace(host), defaultPort)
		if err != nil {
			return err
		}
		u.Addrs = append(u.Addrs, addr)
	}
	if u.Topology == Single && len(u.Addrs) > 1 {
		return errors.New("several hosts need redis+cluster:// or redis+sentinel://")
	}
	if path == "" {
		return nil
	}
	return u.readDB(path)
}

func readAddr(text, port string) (string, error) {
	parsed, err := url.Parse("//" + text)
	if err != nil || parsed.Hostname() == "" || strings.Count(text, ":") > 1 && text[0] != '[' {
		return "", errors.New("write each server as HOST, HOST:PORT or [IPV6]:PORT")
	}
	if parsed.Port() != "" {
		port = parsed.Port()
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errors.New("a port is a number from 1 to 65535")
	}
	return net.JoinHostPort(parsed.Hostname(), port), nil
}

func (u *URL) readDB(text string) error {
	db, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return errors.New("the database must be a number, such as 0")
	}
	if db != 0 && u.Topology == Cluster {
		return errors.New("a Cluster has only database 0")
	}
	u.DB = int(db)
	return nil
}

func (u *URL) readOptions(query string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("write options as ?NAME=VALUE&NAME=VALUE, with the values percent-encoded")
	}
	var db, crossSlot string
	options := map[string]*string{"db": &db}
	if u.TLS {
		options["ca_file"], options["cert_file"], options["key_file"] = &u.CAFile, &u.CertFile, &u.KeyFile
		options["server_name"] = &u.ServerName
	}
	if u.Topology == Cluster {
		options["cross_slot"] = &crossSlot
	}
	if u.Topology == Sentinel {
		options["sentinel_username"], options["sentinel_password"] = &u.SentinelUsername, &u.SentinelPassword
	}
	for name := range values {
		field, ok := options[name]
		if !ok {
			known := strings.Join(slices.Sorted(maps.Keys(options)), ", ")
			forTLS := strings.HasSuffix(name, "_file") || name == "server_name"
			if forTLS && !u.TLS {
				known += "; certificates need rediss://"
			}
			if name == "cross_slot" {
				known += "; cross_slot needs redis+cluster://"
			}
			return fmt.Errorf("an option is unknown; this kind of URL takes %s", known)
		}
		*field = values.Get(name)
	}
	if (u.CertFile == "") != (u.KeyFile == "") {
		return errors.New("cert_file and key_file must be given together")
	}
	if values.Has("cross_slot") {
		u.CrossSlot, err = strconv.ParseBool(crossSlot)
		if err != nil {
			return errors.New("write cross_slot=true or cross_slot=false")
		}
	}
	if db == "" {
		return nil
	}
	return u.readDB(db)
}
