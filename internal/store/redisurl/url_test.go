package redisurl

import (
	"reflect"
	"strings"
	"testing"
)

func TestEveryFormIsRead(t *testing.T) {
	for raw, want := range map[string]URL{
		"redis://cache":                    {Addrs: []string{"cache:6379"}},
		" REDIS://cache:7000/\n":           {Addrs: []string{"cache:7000"}},
		"redis://app:p%2Fw@rd@[::1]:70/3":  {Addrs: []string{"[::1]:70"}, Username: "app", Password: "p/w@rd", DB: 3},
		"rediss://:pw@cache?ca_file=a.pem": {Addrs: []string{"cache:6379"}, Password: "pw", TLS: true, CAFile: "a.pem"},
		"unix://:pw@/run/r.sock?db=2":      {Topology: Unix, Addrs: []string{"/run/r.sock"}, Password: "pw", DB: 2},
		"rediss+cluster://a:1, [::1]:2,c":  {Topology: Cluster, Addrs: []string{"a:1", "[::1]:2", "c:6379"}, TLS: true},
		"rediss+cluster://a?cross_slot=true&server_name=redis.example.com": {
			Topology: Cluster, Addrs: []string{"a:6379"}, TLS: true, ServerName: "redis.example.com", CrossSlot: true,
		},
		"redis+cluster://a?cross_slot=false": {Topology: Cluster, Addrs: []string{"a:6379"}},
		"redis+sentinel://a,b:2/main/1?sentinel_password=s": {
			Topology: Sentinel, Addrs: []string{"a:26379", "b:2"}, Master: "main", DB: 1, SentinelPassword: "s",
		},
	} {
		got, err := Parse(raw)
		if err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("Parse(%q) = %+v, %v; want %+v", raw, got, err, want)
		}
	}
}

func TestAWrongURLIsExplainedWithoutItsPassword(t *testing.T) {
	for raw, want := range map[string]string{
		"":                                   "must begin with redis://",
		"cache:6379":                         "must begin with redis://",
		"cache:6379,password=hunter2":        "must begin with redis://",
		"http://:hunter2@cache":              "must begin with redis://",
		":hunter2://x@cache":                 "must begin with redis://",
		"redis://":                           "write each server as",
		"redis://::1":                        "write each server as",
		"redis://:hunter2@cache:port":        "write each server as",
		"redis://:hunter2@cache:70000":       "from 1 to 65535",
		"redis://hunter2@cache":              ":PASSWORD@",
		"redis://:hunter2/hunter2@cache":     "percent-encoded",
		"redis://:hunter2#hunter2@cache":     "percent-encoded",
		"redis://:hunter2?hunter2@cache":     "percent-encoded",
		"redis://:hunter2%zz@cache":          "percent-encoded",
		"redis://cache?password=hunter2":     "takes db",
		"redis://cache?password=a@hunter2":   "percent-encoded",
		"redis://cache?ca_file=ca.pem":       "need rediss://",
		"rediss://cache?cert_file=a.pem":     "together",
		"redis://cache?server_name=cache":    "need rediss://",
		"redis://cache?cross_slot=true":      "needs redis+cluster://",
		"redis+cluster://a?cross_slot=yes":   "write cross_slot=true",
		"redis+cluster://a?cross_slot":       "write cross_slot=true",
		"redis://a,b":                        "several hosts",
		"redis://cache/first":                "must be a number",
		"redis+cluster://a/1":                "only database 0",
		"redis+sentinel://:hunter2@a:26379/": "name is missing",
		"unix://run/redis.sock":              "full path",
	} {
		_, err := Parse(raw)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Parse(%q): %v; want %q and no password", raw, err, want)
		}
	}
}
