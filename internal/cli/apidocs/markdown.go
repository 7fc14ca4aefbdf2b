package apidocs

import (
	_ "embed" // for the page's template
	"io"
	"net/mail"
	"net/url"
	"slices"
	"strings"
	"text/template"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/policy/config"
)

//go:embed page.md.tmpl
var pageTemplate string

// Markdown writes the page of limits that an API's consumers read.
func Markdown(w io.Writer, p *config.Policy) error {
	rules := publicRules(p)
	reply, err := exampleRefusal(p, rules)
	if err != nil {
		return err
	}
	page, err := template.New("page").Funcs(template.FuncMap{
		"text": escape, "code": code, "join": strings.Join, "heading": heading, "counting": counting, "contact": contactLink,
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{
		"Rules":       rules,
		"Headers":     replyHeaders(p),
		"Reply":       reply,
		"Contact":     p.Contact,
		"DefaultPlan": defaultPlan(p, rules),
		"Gateway":     p.HasGateway(),
		"Queues":      anyLimit(rules, func(s algorithm.Spec) bool { return s.Kind == algorithm.LeakyBucket }),
		"Tokens":      anyLimit(rules, func(s algorithm.Spec) bool { return s.Unit != algorithm.Requests }),
	})
}

// defaultPlan is the plan of unknown callers, if they are served and the page shows it.
func defaultPlan(p *config.Policy, rules []rule) string {
	for _, r := range rules {
		shown := slices.ContainsFunc(r.Plans, func(pl plan) bool { return pl.Name == p.Clients.DefaultPlan })
		if shown && p.Clients.Unknown != config.UnknownReject {
			return p.Clients.DefaultPlan
		}
	}
	return ""
}

func heading(r rule) string {
	text := "All requests"
	if r.Partial {
		text = "Some requests"
	}
	if len(r.Methods) > 0 {
		text = strings.Replace(text, " ", " "+codes(r.Methods)+" ", 1)
	}
	for _, scope := range []struct {
		word   string
		values []string
	}{{" to ", r.Paths}, {" on ", r.Hosts}, {" for the models ", r.Models}} {
		if len(scope.values) > 0 {
			text += scope.word + codes(scope.values)
		}
	}
	return text
}

func counting(r rule) string {
	per := slices.DeleteFunc(slices.Clone(r.Per), func(s string) bool { return s == string(config.PartGlobal) })
	text := "Shared by all callers."
	if len(per) > 0 {
		text = "Counted for each " + escape(strings.Join(per, " and ")) + "."
	}
	if r.Cost > 1 {
		text += " Each request counts as " + grouped(r.Cost) + "."
	}
	if len(r.Statuses) > 0 {
		text += " Only requests answered with " + strings.Join(r.Statuses, " or ") + " count."
	}
	return text
}

// contactKind tells "email" and "url" from a "name", which is any other text.
func contactKind(contact string) string {
	if strings.ContainsAny(contact, " <>\"\n") {
		return "name"
	}
	if u, err := url.Parse(contact); err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http") {
		return "url"
	}
	if _, err := mail.ParseAddress(contact); err == nil {
		return "email"
	}
	return "name"
}

func contactLink(contact string) string {
	if contactKind(contact) == "name" {
		return escape(strings.TrimSuffix(strings.TrimSpace(contact), "."))
	}
	return "<" + contact + ">"
}

// escape keeps text from becoming markup, or from leaving its line or table cell.
func escape(s string) string {
	var b strings.Builder
	for _, c := range strings.Join(strings.Fields(s), " ") {
		switch {
		case strings.ContainsRune("\\`*_[]|#~", c):
			b.WriteString(`\` + string(c))
		case c == '<':
			b.WriteString("&lt;")
		case c == '&':
			b.WriteString("&amp;")
		default:
			b.WriteRune(c)
		}
	}
	return b.String()
}

func code(s string) string {
	s = strings.Join(strings.Fields(s), " ")
	fence := "`"
	for strings.Contains(s, fence) {
		fence += "`"
	}
	if fence != "`" {
		s = " " + s + " "
	}
	return fence + s + fence
}

func codes(values []string) string {
	spans := make([]string, len(values))
	for i, v := range values {
		spans[i] = code(v)
	}
	return strings.Join(spans, ", ")
}
