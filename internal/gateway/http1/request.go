package http1

import (
	"bytes"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Request is the head of an ordinary request. Its strings stay valid, but the
// next Parse overwrites Fields.
type Request struct {
	Method string
	// Target is the path and the query, as they were sent.
	Target string
	// Path and Query are the parts of Target around its "?".
	Path, Query string
	Host        string
	// Fields are the header lines in their order, apart from Host.
	Fields []Field
	// BodyLength is how many bytes of body follow the head.
	BodyLength int64
	// Close says that the client will send no further request.
	Close bool

	parser fieldParser
}

// HeadLength returns the length of the head that data begins with, up to and
// including its empty line. It returns 0 if that line has yet to come.
func HeadLength(data []byte) int {
	for length := 0; ; {
		end := bytes.IndexByte(data[length:], '\n')
		if end < 0 {
			return 0
		}
		isEmpty := end == 0 || end == 1 && data[length] == '\r'
		length += end + 1
		if isEmpty {
			return length
		}
	}
}

// Parse reads a head that HeadLength has measured, and reports whether it is
// ordinary: valid HTTP/1.1 for a path, with a body of one stated length, that
// asks nothing of the connection but to keep or close it.
//
// Any other head is left for net/http to serve or refuse. Parse changes the
// case of its field names at most.
func (r *Request) Parse(head []byte) bool {
	const version = " HTTP/1.1\r\n"
	lineLength := bytes.IndexByte(head, '\n') + 1
	if !bytes.HasSuffix(head[:lineLength], []byte(version)) {
		return false
	}
	fields, text, err := r.parser.parse(r.Fields[:0], head, lineLength)
	if err != nil {
		return false
	}
	r.Method, r.Target, _ = strings.Cut(text[:lineLength-len(version)], " ")
	r.Path, r.Query, _ = strings.Cut(r.Target, "?")
	return r.interpret(fields) && isOrdinaryMethod(r.Method) && isOrdinaryPath(r.Path) && isOrdinaryQuery(r.Query)
}

// interpret sets Fields and what follows from them, and reports whether they are ordinary.
func (r *Request) interpret(fields []Field) bool {
	r.Host, r.BodyLength, r.Close = "", 0, false
	r.Fields = fields[:0]
	var hosts, lengths int
	var hasPragma, hasCacheControl bool
	for _, field := range fields {
		switch field.Name {
		case "Host":
			hosts++
			r.Host = field.Value
			continue
		case "Content-Length":
			lengths++
			length, ok := parseLength(field.Value)
			if !ok {
				return false
			}
			r.BodyLength = length
		case "Connection":
			if isWord(field.Value, "close") {
				r.Close = true
			} else if !isWord(field.Value, "keep-alive") {
				return false
			}
		case "Transfer-Encoding", "Te", "Trailer", "Expect", "Upgrade":
			return false
		case "Pragma":
			hasPragma = true
		case "Cache-Control":
			hasCacheControl = true
		}
		r.Fields = append(r.Fields, field)
	}
	if hasPragma && !hasCacheControl {
		return false // net/http would add a Cache-Control, which a rule might read
	}
	return hosts == 1 && lengths <= 1 && r.Host != "" && httpguts.ValidHostHeader(r.Host)
}

func isOrdinaryMethod(method string) bool {
	return httpguts.ValidHeaderFieldName(method) && method != http.MethodConnect
}

// isOrdinaryPath reports whether net/url would write path again as it stands.
func isOrdinaryPath(path string) bool {
	if !strings.HasPrefix(path, "/") {
		return false
	}
	for i := range len(path) {
		switch c := path[i]; c {
		case '/', '-', '.', '_', '~', '!', '$', '&', '\'', '(', ')', '*', '+', ',', ';', '=', ':', '@', '[', ']':
		case '%':
			if i+2 >= len(path) || !isHexDigit(path[i+1]) || !isHexDigit(path[i+2]) {
				return false
			}
		default:
			if !isLetterOrDigit(c) {
				return false
			}
		}
	}
	return true
}

func isOrdinaryQuery(query string) bool {
	for _, c := range []byte(query) {
		if c <= ' ' || c > '~' || c == '#' {
			return false
		}
	}
	return true
}

func isLetterOrDigit(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

func isHexDigit(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F'
}
