package config

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
)

const (
	watchedRule = "upstream: http://a.test\nclients: {list: [{id: a, api_key: k}]}\nrules: [{name: a, key: client, limits: 9/d}]\n"
	goodSecret  = "secret: whsec_hunter2hunter2hunter2hunter2hunt"
)

func notify(keys string) string { return "notify: {url: 'http://a.test', " + keys + "}\n" }

func TestMistakesInNotify(t *testing.T) {
	const rest = "data_dir: d\n" + watchedRule
	for _, c := range [][2]string{
		{notify("at: 80%") + rest, `notify needs "secret"`},
		{notify("secret: hunter2") + rest, "the secret is not base64 … openssl rand"},
		{notify("secret: hunter22") + rest, "can be guessed"},
		{notify(goodSecret+", at: [0.8]") + rest, `"0.8" is not a threshold … such as 80%`},
		{notify(goodSecret+", at: [1]") + rest, "is not a threshold"},
		{notify(goodSecret+", at: [101%]") + rest, "from 1% to 100%"},
		{notify(goodSecret+", at: []") + rest, "write from 1 to 10"},
		{notify(goodSecret) + watchedRule, "notify needs a database"},
		{notify(goodSecret) + "data_dir: d\n" + rule("limits: 9/d"), "nothing to watch"},
	} {
		expectOne(t, c[0], problemsOf(c[0]), c[1])
	}

	inProgram := assert.Must(Parse("p.yaml", []byte(notify(goodSecret)+rest), Options{NoDatabase: true}))
	expectOne(t, "in a Go program", inProgram.Warnings, "this program sends none")

	_, err := Parse("p.yaml", []byte(notify(goodSecret)+watchedRule), Options{Serve: true})
	assert.Equal(t, "serve refuses notify without a database", err != nil, true)
}

func TestThresholdsAreSorted(t *testing.T) {
	for keys, want := range map[string]string{"": "[80% 100%]", ", at: [100, 50 %, 1%, 50%]": "[1% 50% 100%]"} {
		p := assert.Must(Parse("p.yaml", []byte(notify(goodSecret+keys)+watchedRule), Options{}))
		assert.Equal(t, keys, fmt.Sprint(p.Notify.At), want)
	}
}
