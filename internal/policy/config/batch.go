package config

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const batchBytes = 128 << 10

// batch is some entries of a list, as a list of their own.
type batch struct {
	offset
	text []byte
}

// offset is how much of a file comes before some text: whole lines, and then characters.
type offset struct{ lines, columns int }

func (o offset) after(text []byte) offset {
	if i := bytes.LastIndexByte(text, '\n'); i >= 0 {
		o, text = offset{lines: o.lines + bytes.Count(text, []byte("\n"))}, text[i+1:]
	}
	o.columns += utf8.RuneCount(text)
	return o
}

var (
	firstItemPattern = regexp.MustCompile(`(?m)^ *- `)
	aliasPattern     = regexp.MustCompile(`[-:,\[] *\*[^ ]`)
)

// splitList cuts a JSON array, or a list written with dashes, between its entries, and counts them. Any other list
// stays whole, as does one whose entries may refer to each other.
func splitList(data []byte) (batches []batch, entries int) {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) && json.Valid(data) {
		return splitArray(data)
	}
	dash := firstItemPattern.Find(data[:min(len(data), batchBytes)])
	if dash == nil {
		return []batch{{text: data}}, 0
	}
	marker := append([]byte("\n"), dash...)
	if entries = bytes.Count(data, marker); bytes.HasPrefix(data, dash) {
		entries++
	}
	hasAliases := bytes.Contains(data, []byte("&")) && bytes.Contains(data, []byte("*")) && aliasPattern.Match(data)
	var at offset
	for len(data) > batchBytes && !hasAliases {
		i := bytes.Index(data[batchBytes:], marker)
		if i < 0 {
			break
		}
		text := data[:batchBytes+i+1]
		batches, at, data = append(batches, batch{at, text}), at.after(text), data[len(text):]
	}
	return append(batches, batch{at, data}), entries
}

// splitArray puts brackets in place of the commas between batches, so that every entry keeps its column.
func splitArray(data []byte) (batches []batch, entries int) {
	start := bytes.IndexByte(data, '[')
	at := offset{}.after(data[:start])
	gjson.Parse(string(data)).ForEach(func(_, entry gjson.Result) bool {
		if entries++; entries > 1 && entry.Index-start > batchBytes {
			comma := bytes.LastIndexByte(data[:entry.Index], ',')
			batches = append(batches, batch{at, slices.Concat([]byte("["), data[start+1:comma], []byte("]"))})
			at, start = at.after(data[start:comma]), comma
		}
		return entries <= maxClients
	})
	return append(batches, batch{at, slices.Concat([]byte("["), data[start+1:])}), entries
}
