package config_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestChangesThatRenewUsageAreFound(t *testing.T) {
	const redis = "store: {url: 'redis://127.0.0.1'}\n"
	rule := func(keys string) string { return "rules: [{name: api, " + keys + "}]\n" }
	target := func(limit string) string {
		return "upstreams: [{targets: [{name: main, url: 'http://127.0.0.1:1', limits: [" + limit + "]}]}]\n"
	}
	const plans = "clients: {default_plan: free}\n"
	daily := rule("limits: 10/d")
	for _, c := range []struct{ old, next, want string }{
		{daily, rule("limits: [{rate: 10/d, burst: 5}]"), `rule "api": limit "86400s" changes from fixed-window to token-bucket`},
		{daily, rule("limits: [{rate: 10/d, algorithm: sliding-log}]"), "from fixed-window to sliding-log"},
		{daily, rule("limits: [{rate: 10/d, name: day}]"), `limit "day" (10/d) takes the place of "86400s"`},
		{daily, rule("limits: 300/month"), `limit "month" (300/month) takes the place of "86400s"`},
		{daily, "rules: [{name: v2, limits: 10/d}]", `rule "v2" is new and rule "api" is gone`},
		{daily, rule("key: host, limits: 10/d"), `rule "api" has another key, so the usage of limit "86400s"`},
		{redis + daily, redis + rule("scope: instance, limits: 10/d"), "another scope"},
		{daily, rule("limits: 10/d, overrides: {acme: [{rate: 99/d, burst: 9}]}"), `override "acme": limit "86400s" changes`},
		{rule("limits: [{rate: 10/d, name: quota}]"), rule("limits: [{rate: 10/7d, name: quota}]"), `limit "quota" was 10/d and is now 10/7d`},
		{
			plans + rule("plans: {free: 10/d, pro: [{rate: 99/d, burst: 9}]}"),
			plans + rule("plans: {free: [{rate: 10/d, burst: 2}], pro: [{rate: 99/d, burst: 9}]}"),
			`plan "free": limit "86400s" changes`,
		},
		{target("10/d"), target("{rate: 10/d, burst: 2}"), `target "main": limit "86400s" changes`},
		{daily, redis + daily, "store.url has changed"},
		{redis + daily, "store: {url: 'redis://127.0.0.1', prefix: other}\n" + daily, "store.prefix has changed"},
		{redis + daily, "store: {url: 'redis://127.0.0.1', key_secret: hunter2hunter2}\n" + daily, "store.key_secret has changed"},
		{"data_dir: one\n" + daily, "data_dir: two\n" + daily, "data_dir has changed"},
		{"data_dir: one\n" + daily, daily, "data_dir has changed"},

		// These keep all usage that matters.
		{daily, rule("limits: 20/d"), ""},
		{daily, "data_dir: one\n" + daily, ""},
		{"data_dir: one\n" + daily, "data_dir: ./one/\n" + daily, ""},
		{redis + "data_dir: one\n" + daily, redis + daily, ""},
		{daily, rule("limits: [{rate: 10/d, algorithm: fixed-window}, 5/h]"), ""},
		{daily, rule("scope: instance, limits: 10/d"), ""},
		{daily, rule("limits: 10/d, overrides: {acme: 99/d}"), ""},
		{daily, "rules: [{name: api, limits: 10/d}, {name: more, limits: 99/d}]", ""},
		{rule("limits: 10/m"), rule("limits: [{rate: 10/m, burst: 3}]"), ""},
		{rule("limits: 10/s"), rule("limits: [{rate: 10/s, algorithm: gcra}]"), ""},
		{rule("limits: [10/d, 5/h]"), daily, ""},
		{redis + daily, "store: {url: 'redis://127.0.0.1', prefix: 'sluice:'}\n" + daily, ""},
	} {
		old := assert.Must(config.Parse("old.yaml", []byte(c.old), config.Options{}))
		next := assert.Must(config.Parse("next.yaml", []byte(c.next), config.Options{}))
		found := append(config.Renewals(old, next), config.RestartRenewals(old, next)...)
		text := config.Problems(found).Error()
		if len(found) != min(len(c.want), 1) || !strings.Contains(text, c.want) || strings.Contains(text, "hunter2") {
			t.Errorf("from\n%sto\n%s\ngot %q, want %q", c.old, c.next, text, c.want)
		}
	}
}

func TestInstancesIsANumberOrAuto(t *testing.T) {
	parse := func(value string) (*config.Policy, error) {
		return config.Parse("p.yaml", []byte("store: {instances: "+value+"}\nrules: [{name: api, limits: 1/s}]"), config.Options{})
	}
	for value, want := range map[string]any{"auto": "auto", "Auto": "auto", "3": 3, "'1_000'": 1000} {
		shown := assert.Must(parse(value)).Redacted()["store"].(map[string]any)["instances"]
		assert.Equal(t, value, shown, want)
	}
	for value, want := range map[string]string{"-1": "at least 1", "many": "such as 3, or auto", "2.5": "whole number", "1000001": "at most"} {
		if _, err := parse(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
}
