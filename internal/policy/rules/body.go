package rules

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/policy/match"
)

// MaxKeyBody is the largest body that a json: or form: key part is read from.
const MaxKeyBody = 64 << 10

// keyBody is a request's body, read at most once for all key parts.
type keyBody struct {
	read    bool
	data    []byte
	problem *Problem
}

// load reads the body and puts it back for the next handler.
func (b *keyBody) load(r *http.Request) ([]byte, *Problem) {
	if !b.read && r != nil && r.Body != nil && r.Body != http.NoBody {
		b.read = true
		b.data, b.problem = peekBody(r)
	}
	return b.data, b.problem
}

func peekBody(r *http.Request) ([]byte, *Problem) {
	for _, coding := range r.Header["Content-Encoding"] {
		if coding != "" && !strings.EqualFold(coding, "identity") {
			return nil, problemf(http.StatusUnsupportedMediaType, "UNSUPPORTED_ENCODING", "Send this request without Content-Encoding.")
		}
	}
	if r.ContentLength <= MaxKeyBody {
		data, err := io.ReadAll(io.LimitReader(r.Body, MaxKeyBody+1))
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(data), r.Body), r.Body}
		if err != nil {
			return nil, badRequest("The request body could not be read.")
		}
		if len(data) <= MaxKeyBody {
			return data, nil
		}
	}
	return nil, problemf(http.StatusRequestEntityTooLarge, "BODY_TOO_LARGE", "The request body is over %d KiB.", MaxKeyBody>>10)
}

// jsonField follows a dotted path. It is as lenient as the most lenient
// upstream, which ignores the case of names and whatever follows the value:
// a field that the upstream finds and Sluice does not would dodge the limit.
func jsonField(body []byte, path string) (string, *Problem) {
	if isWideJSON(body) {
		return "", problemf(http.StatusUnsupportedMediaType, "UNSUPPORTED_ENCODING", "Send this JSON in UTF-8.")
	}
	value := gjson.ParseBytes(bytes.TrimPrefix(body, []byte("\uFEFF")))
	for name := range strings.SplitSeq(path, ".") {
		var child gjson.Result
		found := 0
		value.ForEach(func(key, member gjson.Result) bool {
			if value.IsArray() && strconv.Itoa(int(key.Num)) == name || value.IsObject() && strings.EqualFold(key.Str, name) {
				child = member
				found++
			}
			return found < 2
		})
		if found > 1 {
			return "", repeated("field", path)
		}
		value = child
	}
	if value.Type == gjson.JSON {
		return "", badRequest("The field %q must be a string or a number.", path)
	}
	return value.String(), nil
}

// isWideJSON reports JSON in UTF-16 or UTF-32, which Python and Express read too.
func isWideJSON(body []byte) bool {
	text := bytes.TrimLeftFunc(body, func(r rune) bool { return r <= ' ' || r == utf8.RuneError }) // a byte order mark is not UTF-8
	return len(text) > 0 && (text[0] == '{' || text[0] == '[') && bytes.IndexByte(body[:min(len(body), 4)], 0) >= 0
}

// formField looks in the query too, since many frameworks merge the two.
func formField(body []byte, r *Request, name string) (string, *Problem) {
	values := queryValues(r.query(), name)
	kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if kind != "multipart/form-data" {
		values = append(values, queryValues(string(body), name)...)
	} else {
		parts := multipart.NewReader(bytes.NewReader(body), params["boundary"])
		for {
			part, err := parts.NextPart()
			if err == io.EOF { // a wrapped EOF is a form that was cut short
				break
			}
			if err != nil {
				return "", badRequest("The multipart form is malformed.")
			}
			if strings.EqualFold(part.FormName(), name) {
				value, _ := io.ReadAll(part) // NextPart reports what went wrong
				values = append(values, string(value))
			}
		}
	}
	switch len(values) {
	case 0:
		return "", nil
	case 1:
		return values[0], nil
	}
	return "", repeated("field", name)
}

// query is Query without a fragment, which many servers would drop.
func (r *Request) query() string {
	query, _, _ := strings.Cut(r.Query, "#")
	return query
}

// queryValues differs from url.ParseQuery in giving up on nothing: neither on
// a long query, nor on a pair with a semicolon or a malformed escape.
func queryValues(query, name string) []string {
	unescape := func(s string) string {
		if plain, err := url.QueryUnescape(s); err == nil {
			return plain
		}
		return s
	}
	var values []string
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); strings.EqualFold(unescape(key), name) {
			values = append(values, unescape(value))
		}
	}
	return values
}

// foldField makes one account of all the ways to type its name.
func foldField(value string) string {
	return match.Fold(strings.TrimSpace(value))
}

func repeated(what, name string) *Problem {
	return badRequest("The %s %q is given more than once.", what, name)
}
