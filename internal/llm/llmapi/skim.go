package llmapi

import (
	"strconv"
	"unicode/utf8"
)

const (
	maxUsageObject = 16 << 10
	maxKey         = 32
)

// A skimmer picks usage, errors and generated text out of a reply's JSON as it
// passes. Decoders hold a whole value in memory, and a batch of embeddings can
// be hundreds of megabytes. It validates nothing, and ignores what lies
// between documents, such as the brackets of Gemini's list of chunks.
type skimmer struct {
	depth    int
	inString bool
	escape   []byte // the escape sequence being read
	word     []byte // the start of the last string, which a colon makes a key
	key      string // the key of the value being read, if it is one of note
	envelope bool   // the open object at depth 2 wraps the reply, as in a stream's events
	usageAt  int    // the depth of the usage object being copied, or 0
	usage    []byte
	text     []byte // generated text not yet taken
	failed   bool
	// deltasOnly is for Responses streams, whose other events repeat the text.
	deltasOnly bool
}

// skim reads p up to the end of a document, and reports whether it got there.
func (s *skimmer) skim(p []byte) (rest []byte, ended bool) {
	for i, c := range p {
		if s.usageAt > 0 && len(s.usage) < maxUsageObject {
			s.usage = append(s.usage, c)
		}
		switch {
		case s.inString:
			s.stringByte(c)
		case s.depth == 0 && c != '{':
		case c == '"':
			s.inString, s.word = true, s.word[:0]
			s.failed = s.failed || s.key == "error" && s.depth == 1
		case c == ':':
			s.key = s.notable(s.word)
		case c == ',':
			s.key = ""
		case c == '{' || c == '[':
			s.open(c)
		case c == '}' || c == ']':
			if s.depth == s.usageAt {
				s.usageAt = 0
			}
			s.key = ""
			if s.depth--; s.depth == 0 {
				return p[i+1:], true
			}
		}
	}
	return nil, false
}

func (s *skimmer) notable(key []byte) string {
	switch string(key) {
	case "usage", "usageMetadata":
		return "usage"
	case "message", "response":
		return "envelope"
	case "error":
		return "error"
	case "delta":
		return "text"
	case "content", "text", "arguments", "partial_json", "thinking", "reasoning", "reasoning_content", "refusal":
		if !s.deltasOnly {
			return "text"
		}
	}
	return ""
}

func (s *skimmer) open(bracket byte) {
	// Deeper down, a key named usage or error is the model's own output.
	if bracket == '{' && (s.depth == 1 || s.depth == 2 && s.envelope) {
		switch s.key {
		case "usage":
			s.usageAt, s.usage = s.depth+1, append(s.usage[:0], '{')
		case "error":
			s.failed = true
		}
	}
	if s.depth == 1 {
		s.envelope = s.key == "envelope"
	}
	s.depth++
	s.key = ""
}

func (s *skimmer) stringByte(c byte) {
	switch {
	case len(s.escape) > 0 || c == '\\':
		s.escapeByte(c)
	case c == '"':
		s.inString = false
	case s.key == "text":
		s.text = append(s.text, c)
	case len(s.word) < maxKey:
		s.word = append(s.word, c)
	}
}

func (s *skimmer) escapeByte(c byte) {
	s.escape = append(s.escape, c)
	if n := len(s.escape); n == 1 || s.escape[1] == 'u' && n < len(`\u0000`) {
		return
	}
	if s.key == "text" {
		// Half a surrogate pair reads as zero, which counts about the same.
		r, _, _, _ := strconv.UnquoteChar(string(s.escape), '"')
		s.text = utf8.AppendRune(s.text, r)
	}
	s.escape = s.escape[:0]
}

// restart forgets a document that was cut short.
func (s *skimmer) restart() {
	s.depth, s.usageAt, s.inString, s.key = 0, 0, false, ""
	s.escape, s.usage = s.escape[:0], s.usage[:0]
}
