package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

const (
	maxDepth = 32
	// maxAliased is how many values aliases may add, beyond aliasedPerByte for each byte of the file.
	maxAliased     = 100_000
	aliasedPerByte = 1
)

// parse returns the one document in data, or nil after reporting why not.
func (d *decoder) parse(data []byte) *yaml.Node {
	data = joinSurrogates(data)
	loader, err := yaml.NewLoader(bytes.NewReader(data), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	var root *yaml.Node
	for err == nil {
		var document yaml.Node
		if err = loader.Load(&document); err != nil || len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			d.errorf(&document, "a second document starts here; remove the --- and join the two")
			return nil
		}
		root = document.Content[0]
	}
	switch {
	case !errors.Is(err, io.EOF):
		d.syntaxError(data, err)
	case root == nil:
		d.report(Position{d.file, 1, 1}, "the file is empty")
	default:
		if budget := maxAliased + aliasedPerByte*len(data); d.withinBounds(root, 0, &budget) {
			return root
		}
	}
	return nil
}

var escapePattern = regexp.MustCompile(`\\\\|\\u[dD][89abAB]..\\u....`)

// joinSurrogates rewrites the one thing in JSON that the YAML parser refuses: a character escaped as a UTF-16 pair.
func joinSurrogates(data []byte) []byte {
	if !bytes.Contains(data, []byte(`\u`)) || !json.Valid(data) {
		return data
	}
	return escapePattern.ReplaceAllFunc(data, func(escape []byte) []byte {
		var text string
		if len(escape) == 2 || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &text) != nil {
			return escape
		}
		return []byte(text)
	})
}

// withinBounds walks the tree as the decoder will, so that the decoder need not guard against aliases that multiply
// or contain themselves.
func (d *decoder) withinBounds(n *yaml.Node, depth int, budget *int) bool {
	*budget -= 1 + len(n.Value)/64
	switch {
	case *budget < 0:
		d.errorf(n, "aliases repeat this too often; write the values out, or use fewer aliases")
		return false
	case depth > maxDepth:
		d.errorf(n, "values are nested more than %d deep here, or an alias is inside its own anchor", maxDepth)
		return false
	case n.Alias != nil:
		return d.withinBounds(n.Alias, depth, budget)
	}
	for _, child := range n.Content {
		if !d.withinBounds(child, depth+1, budget) {
			return false
		}
	}
	return true
}

// syntaxError says in the writer's terms what the parser could not read. It quotes nothing, since the line may hold
// a secret.
func (d *decoder) syntaxError(data []byte, err error) {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		d.report(Position{File: d.file}, "not valid YAML")
		return
	}
	at := &yaml.Node{Line: load.Mark.Line, Column: load.Mark.Column}
	if at.Line == 0 {
		o := offset{}.after(data[:min(load.Mark.Index, len(data))])
		at.Line, at.Column = o.lines+1, o.columns+1
	}
	before, line := lineOf(data, at.Line-1), lineOf(data, at.Line)
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]
	message := "not valid YAML: " + load.Message
	if load.ContextMark.Line > 0 && load.ContextMark.Line != at.Line {
		message += fmt.Sprintf(" (%s that starts on line %d)", load.ContextMsg, d.lines+load.ContextMark.Line)
	}
	switch {
	case load.Stage == yaml.ReaderStage:
		message = "this is not UTF-8 text; save the file as UTF-8"
	case strings.Contains(load.Message, "depth"):
		message = fmt.Sprintf("values are nested more than %d deep here", maxDepth)
	case strings.Contains(load.Message, "unknown anchor"):
		message = "no anchor of this name comes before; put quotes around a value that starts with *"
	case strings.Contains(indent, "\t") && !strings.Contains(load.ContextMsg, "flow"):
		at.Column = 1 + strings.Index(indent, "\t")
		message = "a tab cannot indent YAML; write spaces"
	case strings.Contains(line+before, "\u00a0"):
		message += "; this line or the one before has a no-break space, so retype its spaces"
	case strings.HasPrefix(strings.TrimSpace(line), "//") || strings.HasPrefix(strings.TrimSpace(before), "//"):
		message += "; a comment starts with #, not //"
	case strings.HasPrefix(line, "```"):
		message += "; remove the Markdown fence"
	case strings.Contains(line, "${") || strings.Contains(line, "/{"):
		message += "; inside [ ] or { }, put quotes around a value that has braces"
	case strings.ContainsAny(line, "*@%`"):
		message += "; put quotes around a value that starts with *, @, % or `"
	default:
		message += "; check the indentation, brackets and quotes"
	}
	d.errorf(at, "%s", message)
}

func lineOf(data []byte, number int) string {
	for line := range bytes.Lines(data) {
		if number--; number == 0 {
			return string(line)
		}
	}
	return ""
}

// resolve follows an alias.
func resolve(n *yaml.Node) *yaml.Node {
	if n.Alias != nil {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// items returns the entries of a list. One value stands for a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n = resolve(n); n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

type pair struct{ key, value *yaml.Node }

// pairs returns the entries of a mapping, followed by those that it merges with << and does not replace.
func (d *decoder) pairs(n *yaml.Node) []pair {
	pairs := make([]pair, 0, len(n.Content)/2)
	seen := make(map[string]*yaml.Node)
	var merged []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		switch first := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.errorf(key, "a key must be text; put quotes around it")
		case key.Value == "<<":
			merged = append(merged, items(value)...)
		case first != nil:
			d.errorf(key, "repeated key%s, first on line %d; keep one", shown(pair{key, value}), d.position(first).Line)
		default:
			seen[key.Value] = key
			pairs = append(pairs, pair{key, value})
		}
	}
	for _, other := range merged {
		if other = resolve(other); other.Kind != yaml.MappingNode {
			d.errorf(other, "<< merges keys and values; write an alias of a mapping, such as *defaults")
			continue
		}
		for _, p := range d.pairs(other) {
			if seen[p.key.Value] == nil {
				seen[p.key.Value] = p.key
				pairs = append(pairs, p)
			}
		}
	}
	return pairs
}

// shown quotes a key for a message, unless it may be a secret that slipped into a key's place.
func shown(p pair) string {
	const longestKey = 24
	isWord := len(p.key.Value) <= longestKey && strings.Trim(strings.ToLower(p.key.Value), "abcdefghijklmnopqrstuvwxyz_") == ""
	if !isWord || isNull(p.value) {
		return ""
	}
	return fmt.Sprintf(" %q", p.key.Value)
}

// child returns the value of a key in a mapping, or nil.
func (d *decoder) child(n *yaml.Node, key string) *yaml.Node {
	if n = resolve(n); n.Kind == yaml.MappingNode {
		for _, p := range d.pairs(n) {
			if p.key.Value == key {
				return p.value
			}
		}
	}
	return nil
}

// has reports whether a mapping gives a value for the key.
func (d *decoder) has(n *yaml.Node, key string) bool {
	child := d.child(n, key)
	return child != nil && !isNull(child)
}

// at returns the place to report a problem with the value under these keys: the value, or the nearest that holds it.
func (d *decoder) at(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		child := d.child(n, key)
		if child == nil {
			break
		}
		n = child
	}
	return n
}
