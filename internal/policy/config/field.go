package config

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"
)

// field is a key of the policy, as its struct tags describe it.
type field struct {
	key, doc, byDefault, min, max string
	enum                          []string
	required, restart             bool
	index                         []int
	typ                           reflect.Type
}

// fieldsOf lists the keys of a section, with those of the structs that it embeds.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if tag := f.Tag.Get; tag("key") != "" {
			fields = append(fields, field{
				key: tag("key"), doc: tag("doc"), byDefault: tag("default"), min: tag("min"), max: tag("max"),
				enum: strings.Fields(tag("enum")), required: tag("required") == "true", restart: tag("restart") == "true",
				index: f.Index, typ: f.Type,
			})
		}
	}
	return fields
}

// defaultNode is the default as if it had been typed. That of a list is separated by commas.
func (f *field) defaultNode() *yaml.Node {
	if f.typ.Kind() != reflect.Slice {
		return scalarNode(f.byDefault)
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for text := range strings.SplitSeq(f.byDefault, ", ") {
		list.Content = append(list.Content, scalarNode(text))
	}
	return list
}

func scalarNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// isSection reports whether a type is written as keys and values of its own.
func isSection(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && (t.Field(0).Anonymous || t.Field(0).Tag.Get("key") != "")
}

// isSectionPointer reports whether a type is a section that may be left out.
func isSectionPointer(t reflect.Type) bool { return t.Kind() == reflect.Pointer && isSection(t.Elem()) }
