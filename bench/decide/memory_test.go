package decide_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/bench/load"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// BenchmarkInMemory sets the HTTP doors, without Redis, beside an empty handler of net/http.
func BenchmarkInMemory(b *testing.B) {
	load.NeedTwoCores(b)
	emptyAddress, sluiceAddress := testprog.FreeAddr(b), testprog.FreeAddr(b)
	policy := filepath.Join(b.TempDir(), "policy.yaml")
	assert.NoError(b, os.WriteFile(policy, []byte(`
decide: {listen: "`+sluiceAddress+`"}
rules: [{name: api, limits: [100000/h]}]`), 0o600))
	empty := load.Start(b, load.ServerCore, emptyAddress, testprog.Build(b, "./empty"), "http", emptyAddress)
	sluice := load.Start(b, load.ServerCore, sluiceAddress, testprog.Sluice(b), "serve", "--config", policy)

	for _, door := range []struct{ name, script string }{{"check", "check.lua"}, {"forward-auth", "forward_auth.lua"}} {
		b.Run(door.name, func(b *testing.B) {
			load.Compare(b, load.Traffic{Arguments: []string{"--script", filepath.Join("testdata", door.script)}},
				load.Server{Name: "empty", URL: "http://" + emptyAddress + "/v1/" + door.name, Process: empty},
				load.Server{Name: "sluice", URL: "http://" + sluiceAddress + "/v1/" + door.name, Process: sluice})
		})
	}
}
