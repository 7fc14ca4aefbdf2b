package config

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

// Flags is a policy as the command line gives it: one rule, named api, for every request.
type Flags struct {
	Limits    []string // --limit
	Algorithm string   // --algorithm
	Key       []string // --key
	Settings  []Setting
}

// Setting is a flag that stands for a key of the policy. One with an empty Value is ignored.
type Setting struct {
	Flag  string // such as --store
	Key   string // such as store.url; a list's key may be repeated
	Value string
}

// Policy builds what the same words would mean in a file. Its error is Problems, which name the flags.
func (f Flags) Policy(opts Options) (*Policy, error) {
	d := newDecoder("", opts)
	d.flags = []string{}
	root, rule := &yaml.Node{Kind: yaml.MappingNode}, &yaml.Node{Kind: yaml.MappingNode}
	for _, s := range f.Settings {
		if s.Value != "" {
			d.set(root, s.Key, d.flag(s.Flag, s.Value))
		}
	}
	for _, text := range f.Limits {
		value := d.flag("--limit", text)
		entry := &yaml.Node{Kind: yaml.MappingNode, Line: value.Line}
		d.set(entry, "rate", value)
		if f.Algorithm != "" {
			d.set(entry, "algorithm", d.flag("--algorithm", f.Algorithm))
		}
		d.set(rule, "limits", entry)
	}
	for _, part := range f.Key {
		if part != "" {
			d.set(rule, "key", d.flag("--key", part))
		}
	}
	if len(f.Limits) > 0 {
		d.set(rule, "name", scalarNode("api"))
		d.set(root, "rules", rule)
	}
	return d.policy(root)
}

func (d *decoder) flag(name, value string) *yaml.Node {
	d.flags = append(d.flags, name)
	n := scalarNode(value)
	n.Line = len(d.flags)
	return n
}

// set puts a value under a dotted key. A second value for a key makes a list.
func (d *decoder) set(parent *yaml.Node, dotted string, value *yaml.Node) {
	key, rest, isNested := strings.Cut(dotted, ".")
	child := d.child(parent, key)
	switch {
	case isNested && child == nil:
		child = &yaml.Node{Kind: yaml.MappingNode, Line: value.Line}
		d.set(parent, key, child)
		d.set(child, rest, value)
	case isNested:
		d.set(child, rest, value)
	case child == nil:
		parent.Content = append(parent.Content, scalarNode(key), value)
	default:
		first := *child
		*child = yaml.Node{Kind: yaml.SequenceNode, Line: first.Line, Content: append(items(&first), value)}
	}
}
