package replay

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// WriteText writes the report for a terminal. A suggestion is written as a policy, with the report in its comments.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	l := r.layout()
	fmt.Fprintf(&b, "%s\n\n", l.Headline)
	width := 0
	for _, f := range l.Figures {
		width = max(width, len(f.Value))
	}
	for _, f := range l.Figures {
		fmt.Fprintf(&b, "%-17s %*s  (%s)\n", f.Name, width, f.Value, f.Detail)
	}
	for _, t := range l.Tables {
		fmt.Fprintf(&b, "\n%s\n", t.Title)
		t.writeText(&b)
	}
	for _, items := range l.Lists {
		fmt.Fprintf(&b, "\n%s\n  %s\n", items.Title, strings.Join(items.Items, "\n  "))
	}
	text := b.String()
	if s := r.Suggestion; s != nil {
		text = commented(s.Summary()+"\n\n"+text) + "\n" + s.Policy
	}
	_, err := io.WriteString(w, text)
	return err
}

func (t table) writeText(b *strings.Builder) {
	rows := append([][]string{t.Header}, t.Rows...)
	widths := make([]int, len(t.Header))
	for _, cells := range rows {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, cells := range rows {
		for i, cell := range cells {
			if i < t.Words {
				fmt.Fprintf(b, "  %-*s", widths[i], cell)
			} else {
				fmt.Fprintf(b, "  %*s", widths[i], cell)
			}
		}
		b.WriteByte('\n')
	}
}

func commented(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString(strings.TrimSpace("# "+line) + "\n")
	}
	return b.String()
}
