package replay

import (
	"fmt"
	"time"
)

// layout is the report in words and tables, which the terminal and the page both
// show. All of its text is printable.
type layout struct {
	Headline string
	Figures  []figure
	Tables   []table
	Lists    []list
}

type figure struct{ Name, Value, Detail string }

type table struct {
	Title string
	// Words is how many leading columns hold words. The others hold numbers.
	Words  int
	Header []string
	Rows   [][]string
}

type list struct {
	Title string
	Items []string
}

func (t *table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	t.Rows = append(t.Rows, cells)
}

func (r *Report) layout() layout {
	l := layout{
		Headline: fmt.Sprintf("%s from %s, %s to %s UTC", plural(r.Requests, "request"), plural(r.Clients, "client"),
			r.From.Format(time.DateTime), r.To.Format(time.DateTime)),
		Figures: r.figures(),
	}
	for _, t := range []table{r.rulesTable(), r.compareTable(), r.clientsTable()} {
		if len(t.Rows) > 0 {
			l.Tables = append(l.Tables, t)
		}
	}
	for _, items := range []list{r.notesList(), r.skipsList()} {
		if len(items.Items) > 0 {
			l.Lists = append(l.Lists, items)
		}
	}
	return l
}

func (r *Report) figures() []figure {
	figures := []figure{
		{"Allowed", grouped(r.Allowed), percent(r.Allowed, r.Requests)},
		{"Refused", grouped(r.Refused), percent(r.Refused, r.Requests)},
	}
	if r.Delayed > 0 {
		figures = append(figures, figure{"Delayed", grouped(r.Delayed), percent(r.Delayed, r.Requests) + ", by up to " + seconds(r.LongestDelay)})
	}
	if r.Invalid > 0 {
		figures = append(figures, figure{"Invalid", grouped(r.Invalid), "answered with 400, as for a path with a dot segment"})
	}
	figures = append(figures, figure{"Clients affected", grouped(r.Affected), percent(r.Affected, r.Clients)})
	if g := r.KnownGood; g != nil && g.Requests > 0 {
		figures = append(figures, figure{"False positives", grouped(g.Refused), fmt.Sprintf("%s of %s; %s of %s affected",
			percent(g.Refused, g.Requests), plural(g.Requests, "known-good request"), grouped(g.Affected), plural(g.Clients, "known-good client"))})
	}
	if r.Skipped > 0 {
		figures = append(figures, figure{"Skipped lines", grouped(r.Skipped), percent(r.Skipped, r.Skipped+r.Requests)})
	}
	return figures
}

func seconds(s float64) string {
	return time.Duration(s * float64(time.Second)).Round(time.Millisecond).String()
}

func (c Counts) cells() []string {
	return []string{grouped(c.Requests), grouped(c.Refused), percent(c.Refused, c.Requests), grouped(c.Delayed)}
}

func row(words []string, c Counts, more ...string) []string {
	return append(append(words, c.cells()...), more...)
}

func (r *Report) rulesTable() table {
	t := table{Title: "Rules", Words: 3, Header: []string{"Rule", "Limit", "Algorithm", "Requests", "Refused", "Share", "Delayed", "Clients hit"}}
	for _, rule := range r.Rules {
		name := rule.Name
		if rule.Shadow {
			name += " (shadow)"
		}
		if len(rule.Limits) != 1 {
			t.add(row([]string{name, "all", ""}, rule.Counts, grouped(rule.Affected))...)
			name = ""
		}
		for _, l := range rule.Limits {
			t.add(row([]string{name, l.Label(), l.Algorithm}, l.Counts, grouped(l.Affected))...)
		}
	}
	return t
}

func (r *Report) compareTable() table {
	t := table{Title: "Algorithms compared", Words: 1, Header: []string{"Algorithm", "Requests", "Refused", "Share", "Delayed", "Longest delay", "Clients hit"}}
	if r.KnownGood != nil {
		t.Header = append(t.Header, "False positives")
	}
	for _, c := range r.Compare {
		cells := row([]string{c.Algorithm}, c.Counts, seconds(c.LongestDelay), grouped(c.Affected))
		if g := c.KnownGood; g != nil {
			cells = append(cells, percent(g.Refused, g.Requests))
		}
		t.add(cells...)
	}
	return t
}

func (r *Report) clientsTable() table {
	t := table{Title: "Worst hit", Words: 1, Header: []string{"Client", "Requests", "Refused", "Share", "Delayed"}}
	for _, c := range r.WorstHit {
		name := c.Client
		if c.KnownGood {
			name += " (known good)"
		}
		t.add(row([]string{name}, c.Counts)...)
	}
	return t
}

func (r *Report) notesList() list {
	l := list{Title: "Notes"}
	for _, note := range r.Notes {
		l.Items = append(l.Items, printable(note.Message))
	}
	return l
}

func (r *Report) skipsList() list {
	l := list{Title: "Skipped lines"}
	for _, s := range r.SkippedLines {
		item := fmt.Sprintf("%s:%d: %s", s.File, s.Line, s.Reason)
		if s.Start != "" {
			item += ": " + s.Start
		}
		l.Items = append(l.Items, printable(item))
	}
	if more := r.Skipped - int64(len(r.SkippedLines)); more > 0 {
		l.Items = append(l.Items, "and "+grouped(more)+" more")
	}
	return l
}
