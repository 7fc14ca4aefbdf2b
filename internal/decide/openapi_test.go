package decide_test

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/decide"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func described(path ...string) gjson.Result {
	node := gjson.ParseBytes(decide.OpenAPI())
	for _, name := range path {
		node = node.Get(gjson.Escape(name))
		if ref := node.Get(`\$ref`); ref.Exists() && name != "schema" {
			node = described(strings.Split(ref.Str, "/")[1:]...)
		}
	}
	return node
}

func fits(t *testing.T, schema gjson.Result, text string) {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(decide.OpenAPI()))
	assert.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	assert.NoError(t, compiler.AddResource("openapi.json", document))
	compiled, err := compiler.Compile("openapi.json" + schema.Get(`\$ref`).Str)
	assert.NoError(t, err)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	assert.NoError(t, err)
	assert.NoError(t, compiled.Validate(value))
}

// conforms fails the test if an exchange with a described route is not as described.
func conforms(t *testing.T, method, path, sent string, r reply) {
	t.Helper()
	operation := []string{"paths", path, strings.ToLower(method)}
	if !described(operation...).Exists() {
		return
	}
	response := described(append(operation, "responses", fmt.Sprint(r.status))...)
	if !response.Exists() && strings.Contains(r.body, `"rule":`) {
		response = described(append(operation, "responses", "default")...)
	}
	if !response.Exists() {
		t.Fatalf("%s answered %d %s, which is not described", path, r.status, r.body)
	}
	if schema := response.Get("content.application/json.schema"); schema.Exists() {
		fits(t, schema, r.body)
	} else if r.body != "" {
		t.Fatalf("%s answered with an undescribed body: %s", path, r.body)
	}
	if r.status == http.StatusOK && sent != "" {
		fits(t, described(append(operation, "requestBody", "content", "application/json", "schema")...), sent)
	}
}

func TestTheDescriptionHasExactlyTheRoutesAndFields(t *testing.T) {
	methods := decide.Methods()
	if got := len(described("paths").Map()); got != len(methods) {
		t.Errorf("%d paths are described, and %d served", got, len(methods))
	}
	for path, method := range methods {
		if !described("paths", path, strings.ToLower(cmp.Or(method, "GET"))).Exists() {
			t.Errorf("%s %s is not described", method, path)
		}
	}
	for name, body := range decide.Bodies() {
		properties := described("components", "schemas", name, "properties").Map()
		if len(properties) != body.NumField() {
			t.Errorf("%s has %d properties and %d fields", name, len(properties), body.NumField())
		}
		for field := range body.Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); !properties[key].Exists() {
				t.Errorf("%s lacks %q", name, key)
			}
		}
	}
	start(t, listeners+"rules: [{name: api, limits: 1/s}]").ask("GET", "/openapi.json", "").is(200, `"openapi": "3.1.0"`)
}
