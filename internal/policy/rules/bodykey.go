package rules

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/gateway/heldbody"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/match"
)

// MaxKeyBody is the largest body that a json: or form: key part is read from.
const MaxKeyBody = heldbody.Small

// bodyField returns the value of a json: or form: key part.
func (a *Admission) bodyField(part config.KeyPart) (string, *httpreply.Refusal) {
	body, refusal := a.keyBody()
	switch {
	case refusal != nil:
		return "", refusal
	case part.Kind == config.PartJSON:
		return jsonField(body, part.Name)
	}
	return formField(body, &a.Request, part.Name)
}

// keyBody returns the request's body, which stays whole for the next handler.
func (a *Admission) keyBody() ([]byte, *httpreply.Refusal) {
	if a.meter != nil {
		if data, whole := a.meter.Body(); whole {
			return data, nil
		}
	}
	body := a.Request.Body.Open()
	if body == nil {
		return nil, nil
	}
	for _, coding := range a.Request.Header["Content-Encoding"] {
		if coding != "" && !strings.EqualFold(coding, "identity") {
			return nil, httpreply.Refusalf(http.StatusUnsupportedMediaType, "UNSUPPORTED_ENCODING", "Send this request without Content-Encoding.")
		}
	}
	data, err := body.Hold(MaxKeyBody)
	switch {
	case errors.Is(err, httpreply.ErrCutOff):
		return nil, new(httpreply.Interrupted(err))
	case errors.Is(err, heldbody.ErrTooLarge):
		return nil, httpreply.Refusalf(http.StatusRequestEntityTooLarge, "BODY_TOO_LARGE", "The request body is over %d KiB.", MaxKeyBody>>10)
	case err != nil:
		return nil, httpreply.Invalidf("The request body could not be read.")
	}
	return data, nil
}

// jsonField follows a dotted path. It is as lenient as the most lenient
// upstream, which ignores the case of names and whatever follows the value:
// a field that the upstream finds and Sluice does not would dodge the limit.
func jsonField(body []byte, path string) (string, *httpreply.Refusal) {
	if isWideJSON(body) {
		return "", httpreply.Refusalf(http.StatusUnsupportedMediaType, "UNSUPPORTED_ENCODING", "Send this JSON in UTF-8.")
	}
	value := gjson.ParseBytes(bytes.TrimPrefix(body, []byte("\uFEFF")))
	for name := range strings.SplitSeq(path, ".") {
		var child gjson.Result
		found := 0
		value.ForEach(func(key, member gjson.Result) bool {
			isIndex := value.IsArray() && strconv.Itoa(int(key.Num)) == name
			isField := value.IsObject() && strings.EqualFold(key.Str, name)
			if isIndex || isField {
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
		return "", httpreply.Invalidf("The field %q must be a string or a number.", path)
	}
	return value.String(), nil
}

// isWideJSON reports JSON in UTF-16 or UTF-32, which Python and Express read too.
func isWideJSON(body []byte) bool {
	// Read as UTF-8, a wide byte order mark is invalid, and the other halves of characters are zeros.
	text := bytes.TrimLeftFunc(body, func(r rune) bool { return r <= ' ' || r == utf8.RuneError })
	startsLikeJSON := len(text) > 0 && (text[0] == '{' || text[0] == '[')
	return startsLikeJSON && bytes.IndexByte(body[:min(len(body), 4)], 0) >= 0
}

// formField looks in the query too, since many frameworks merge the two.
func formField(body []byte, r *Request, name string) (string, *httpreply.Refusal) {
	values := queryValues(r.query(), name)
	kind, params, _ := mime.ParseMediaType(r.header().Get("Content-Type"))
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
				return "", httpreply.Invalidf("The multipart form is malformed.")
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
		key, value, _ := strings.Cut(pair, "=")
		if strings.EqualFold(unescape(key), name) {
			values = append(values, unescape(value))
		}
	}
	return values
}

// foldField makes one account of all the ways to type its name.
func foldField(value string) string {
	return match.Fold(strings.TrimSpace(value))
}

func repeated(what, name string) *httpreply.Refusal {
	return httpreply.Invalidf("The %s %q is given more than once.", what, name)
}
