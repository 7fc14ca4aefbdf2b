package apidocs

import (
	"cmp"
	"io"
	"net/http"
	"net/mail"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/policy/config"
)

// Markdown writes the page of limits that an API's consumers read. It uses no
// template, which would make the binary a third larger: see docs/performance.md.
func Markdown(w io.Writer, p *config.Policy) error {
	rules := publicRules(p)
	refusal, err := exampleRefusal(p, rules)
	if err != nil {
		return err
	}
	blocks := slices.Concat(
		[]string{"# Rate limits", introduction(p, rules)},
		limitsSection(rules),
		headersSection(p),
		refusalSection(rules, refusal),
		[]string{"## How to retry", retryAdvice},
	)
	if p.Contact != "" {
		blocks = append(blocks, "## Higher limits", "To ask for more, contact "+contactLink(p.Contact)+".")
	}
	_, err = io.WriteString(w, strings.Join(blocks, "\n\n")+"\n")
	return err
}

const retryAdvice = "1. Wait for the seconds in `Retry-After`. An earlier retry is refused again.\n" +
	"2. Add a random part of a second, so that your workers do not all return at once.\n" +
	"3. If you are refused again, wait longer each time, and give up after a few attempts.\n" +
	"4. Do not retry a 429 that has no `Retry-After`: that endpoint is closed to your plan."

func introduction(p *config.Policy, rules []rule) string {
	if len(rules) == 0 {
		return "This API publishes no fixed limits. A request that comes too fast is answered with `429 Too Many Requests`."
	}
	text := "A request must fit every limit that applies to it. One that does not is answered with `429 Too Many Requests`."
	if slices.ContainsFunc(rules, rule.hasOwnStatus) {
		text += " Some limits below have a status of their own."
	}
	if name := defaultPlan(p, rules); name != "" {
		text += " Callers who are not recognised have the plan " + code(name) + "."
	}
	if anyLimit(rules, func(s algorithm.Spec) bool { return s.Kind == algorithm.LeakyBucket }) {
		text += " Under a limit that is evenly spaced, a request that comes early may be held until its turn."
	}
	return text
}

func limitsSection(rules []rule) []string {
	if len(rules) == 0 {
		return nil
	}
	blocks := []string{"## Limits"}
	for _, r := range rules {
		table := "| Plan | Limits |\n| --- | --- |"
		for _, pl := range r.Plans {
			table += "\n" + planRow(pl)
		}
		blocks = append(blocks, "### "+heading(r), counting(r), table)
	}
	return blocks
}

func planRow(pl plan) string {
	var limits []string
	for _, l := range pl.Limits {
		limits = append(limits, escape(l.Description))
	}
	name := cmp.Or(escape(pl.Name), "Every plan")
	return "| " + name + " | " + cmp.Or(strings.Join(limits, "; "), "Unlimited") + " |"
}

func headersSection(p *config.Policy) []string {
	table := "| Header | Meaning |\n| --- | --- |"
	for _, h := range replyHeaders(p) {
		table += "\n| " + code(h.Name) + " | " + h.Meaning + " |"
	}
	blocks := []string{
		"## Headers",
		"Where several limits apply, the headers describe the one that refused the request, or else the one with the least left.",
		table,
	}
	if p.HasGateway() {
		blocks = append(blocks, "`GET /.well-known/rate-limits` shows your own limits and what is left of them.")
	}
	return blocks
}

func refusalSection(rules []rule, refusal reply) []string {
	example := "```http\nHTTP/1.1 " + statusLine(refusal.Status) + "\n" + strings.Join(refusal.Headers, "\n") + "\n\n" + refusal.Body + "\n```"
	advice := "A refused request was not carried out, so it is safe to send again."
	if anyLimit(rules, func(s algorithm.Spec) bool { return s.Unit != algorithm.Requests }) {
		advice += " On a language model's endpoint, the error takes the form that the model's API gives its own.\n" +
			"A request that needs more tokens than a limit can ever hold gets `413`: make it smaller, as waiting does not help."
	}
	return []string{"## When a request is refused", example, advice}
}

func statusLine(status int) string {
	return strings.TrimSpace(strconv.Itoa(status) + " " + http.StatusText(status))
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
	if r.Refusal != nil {
		text += " A request over these limits gets " + code(statusLine(r.Refusal.Status)) + " with the code " + code(r.Refusal.Code) + "."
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
