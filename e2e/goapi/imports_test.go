package goapi_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/goapi"
)

const module = "github.com/sluice/sluice"

// layers is the table of docs/architecture.md, lowest first. A package may
// import those of its own layer and below.
var layers = []string{
	"internal/algorithm internal/observe internal/store internal/store/memory",
	"internal/engine",
	". internal/httpreply internal/clientip internal/listenguard internal/policy/match internal/llm/sse internal/llm/tokenizer internal/chart",
	"httplimit grpclimit promlimit redisstore internal/store/redisscript internal/store/redisurl",
	"llm internal/llm/llmapi internal/llm/meter",
	"httpclient internal/outbound internal/outbound/feedback internal/llm/translate",
	"internal/policy/config internal/policy/identity internal/policy/rules",
	"policy internal/gateway internal/gateway/upstreams internal/decide internal/admin internal/replay internal/replay/accesslog internal/cli/explain internal/cli/apidocs",
	"internal/server internal/cli/demo internal/llm/fakellm internal/cli cmd/sluice",
}

func layerOf(path string) int {
	name := strings.TrimPrefix(strings.Replace(path, module, ".", 1), "./")
	return slices.IndexFunc(layers, func(layer string) bool {
		return slices.ContainsFunc(strings.Fields(layer), func(listed string) bool { return name == listed || strings.HasPrefix(name, listed+"/") })
	})
}

func TestImportsPointOneWay(t *testing.T) {
	for _, line := range goapi.GoList(t, "-deps", "-f", `{{.ImportPath}}={{join .Imports ","}}`, "./cmd/sluice", "./policy", "./httpclient", "./llm", "./grpclimit") {
		path, imports, _ := strings.Cut(line, "=")
		if !strings.HasPrefix(path, module) {
			continue
		}
		if layerOf(path) < 0 {
			t.Errorf("%s is in no layer", path)
		}
		for imported := range strings.SplitSeq(imports, ",") {
			if strings.HasPrefix(imported, module) && layerOf(imported) > layerOf(path) {
				t.Errorf("%s imports %s, of a higher layer", path, imported)
			}
		}
	}
}

func TestTheCoreLinksOnlyTheStandardLibrary(t *testing.T) {
	for _, path := range goapi.GoList(t, "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".", "./httplimit") {
		if !strings.HasPrefix(path, module) {
			t.Errorf("sluice or httplimit links %s", path)
		}
	}
}
