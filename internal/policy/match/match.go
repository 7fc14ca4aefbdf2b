// Package match decides which requests a policy's match blocks select.
//
// Where a request can be read in several ways, the doubt goes against the
// caller: a limit applies if any reading matches, and an exception holds only
// if all of them do.
package match

import (
	"net/http"
	"slices"
	"strings"
)

// Spec is a match block. A request must fit one entry of every list that is
// not empty, and none of Except.
type Spec struct {
	Methods []string
	Paths   []string
	Hosts   []string            // globs
	Models  []string            // globs
	Headers map[string][]string // globs, by header name
	Except  []Spec
}

// Request is what a Matcher looks at.
type Request struct {
	Method string
	Host   string
	Path   Path
	Header http.Header
	Model  string
	// ModelPending says that the model is still to be read. Any then reports
	// whether the request could match with some model.
	ModelPending bool
}

// Matcher is a compiled Spec.
type Matcher struct {
	methods []string
	paths   []pattern
	hosts   []string
	models  []string
	headers []headerGlobs
	except  []*Matcher
}

type headerGlobs struct {
	name  string
	globs []string
}

// Compile fails only for a path that CheckPath rejects.
func Compile(s Spec) (*Matcher, error) {
	m := &Matcher{}
	for _, method := range s.Methods {
		m.methods = append(m.methods, strings.ToUpper(method))
	}
	if slices.Contains(m.methods, http.MethodGet) {
		m.methods = append(m.methods, http.MethodHead)
	}
	for _, path := range s.Paths {
		p, err := parsePattern(path)
		if err != nil {
			return nil, err
		}
		m.paths = append(m.paths, p)
	}
	for _, host := range s.Hosts {
		m.hosts = append(m.hosts, Host(host))
	}
	for _, model := range s.Models {
		m.models = append(m.models, Fold(model))
	}
	for name, globs := range s.Headers {
		m.headers = append(m.headers, headerGlobs{http.CanonicalHeaderKey(name), globs})
	}
	for _, spec := range s.Except {
		except, err := Compile(spec)
		if err != nil {
			return nil, err
		}
		m.except = append(m.except, except)
	}
	return m, nil
}

// Any reports whether some reading of the request matches: the test for a rule.
func (m *Matcher) Any(r *Request) bool {
	return m.anyPath(r) && m.anyBesidesPath(r)
}

func (m *Matcher) anyPath(r *Request) bool {
	return m.fitsPath(r.Path.first) || slices.ContainsFunc(r.Path.others, m.fitsPath)
}

func (m *Matcher) anyBesidesPath(r *Request) bool {
	if !m.fitsMethodAndHost(r) {
		return false
	}
	if !r.ModelPending && !m.fitsModel(r) {
		return false
	}
	for _, h := range m.headers {
		if !slices.ContainsFunc(r.Header[h.name], h.fits) {
			return false
		}
	}
	for _, except := range m.except {
		if except.All(r) {
			return false
		}
	}
	return true
}

// All reports whether every reading of the request matches, and every value of
// a repeated header: the test for whatever lifts a limit.
func (m *Matcher) All(r *Request) bool {
	if !m.fitsPath(r.Path.first) || !m.fitsMethodAndHost(r) || !m.fitsModel(r) {
		return false
	}
	for _, reading := range r.Path.others {
		if !m.fitsPath(reading) {
			return false
		}
	}
	for _, h := range m.headers {
		values := r.Header[h.name]
		if len(values) == 0 || slices.ContainsFunc(values, func(v string) bool { return !h.fits(v) }) {
			return false
		}
	}
	for _, except := range m.except {
		if except.Any(r) {
			return false
		}
	}
	return true
}

// Param returns the segment that stands for {name} in the path, or "".
func (m *Matcher) Param(path Path, name string) string {
	reading := path.first
	for i := 0; ; i++ {
		for j := range m.paths {
			if value, ok := m.paths[j].match(reading, name); ok && value != "" {
				return value
			}
		}
		if i == len(path.others) {
			return ""
		}
		reading = path.others[i]
	}
}

func (m *Matcher) fitsPath(reading string) bool {
	for i := range m.paths {
		if _, ok := m.paths[i].match(reading, ""); ok {
			return true
		}
	}
	return len(m.paths) == 0
}

func (m *Matcher) fitsMethodAndHost(r *Request) bool {
	return m.fitsMethod(r.Method) && m.FitsHost(r.Host)
}

func (m *Matcher) fitsMethod(method string) bool {
	if len(m.methods) == 0 || slices.Contains(m.methods, method) {
		return true
	}
	return slices.Contains(m.methods, strings.ToUpper(method))
}

// FitsHost reports whether requests to this host can match at all.
func (m *Matcher) FitsHost(host string) bool {
	return len(m.hosts) == 0 || anyGlob(m.hosts, Host(host))
}

func (m *Matcher) fitsModel(r *Request) bool {
	if len(m.models) == 0 {
		return true
	}
	return r.Model != "" && anyGlob(m.models, Fold(r.Model))
}

func (h headerGlobs) fits(value string) bool {
	return len(h.globs) == 0 || anyGlob(h.globs, value)
}

func anyGlob(globs []string, s string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return Glob(glob, s) })
}

// Host returns a host in lower case, without its port or final dot.
func Host(host string) string {
	if i := strings.LastIndexByte(host, ':'); i >= 0 && !strings.HasSuffix(host, "]") {
		host = host[:i]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}
