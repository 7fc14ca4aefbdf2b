package replay

import (
	"crypto/sha256"
	_ "embed" // for the page's files
	"encoding/base64"
	"encoding/json"
	"io"

	"golang.org/x/net/html"

	"github.com/sluice/sluice/internal/chart"
)

var (
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// WriteHTML writes the report as one page that loads nothing else. The charts of
// peak rates need Options.Peaks.
//
// The page is a tree of nodes, and html.Render escapes their text and attributes.
// A template would make the binary a third larger: see docs/performance.md.
func (r *Report) WriteHTML(w io.Writer) error {
	charts := r.charts()
	// The text of a script is not escaped, but Marshal writes "<" as \u003c.
	chartsJSON, err := json.Marshal(charts)
	if err != nil {
		return err
	}
	script := chart.Script + pageScript

	document := node{&html.Node{Type: html.DocumentNode}}
	document.AppendChild(&html.Node{Type: html.DoctypeNode, Data: "html"})
	page := document.add("html").set("lang", "en")
	addHead(page, script)
	body := page.add("body")
	r.addMain(body, charts)
	body.add("script").set("type", "application/json").set("id", "charts").text(string(chartsJSON))
	body.add("script").text(script)
	return html.Render(w, document.Node)
}

// addHead lets the browser run the given script, and no other.
func addHead(page node, script string) {
	digest := sha256.Sum256([]byte(script))
	policy := "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"

	head := page.add("head")
	head.add("meta").set("charset", "utf-8")
	head.add("meta").set("name", "viewport").set("content", "width=device-width, initial-scale=1")
	head.add("meta").set("http-equiv", "Content-Security-Policy").set("content", policy)
	head.add("title").text("Sluice replay")
	head.add("style").text(chart.Style + pageStyle)
}

func (r *Report) addMain(body node, charts chartData) {
	layout := r.layout()
	main := body.add("main")
	header := main.add("header")
	header.add("h1").text("Sluice replay")
	header.add("p").text(layout.Headline)

	figures := main.add("dl").set("class", "figures")
	for _, f := range layout.Figures {
		figure := figures.add("div")
		figure.add("dt").text(f.Name)
		figure.add("dd").set("class", "value").text(f.Value)
		figure.add("dd").text(f.Detail)
	}
	if r.Suggestion != nil {
		section := addSection(main, "Suggested limits")
		section.add("p").text(r.Suggestion.Summary())
		section.add("pre").text(r.Suggestion.Policy)
	}
	for _, l := range layout.Lists {
		items := addSection(main, l.Title).add("ul")
		for _, item := range l.Items {
			items.add("li").text(item)
		}
	}

	addSection(main, "Requests over time, in UTC").add("div").set("id", "timeline")
	peaks := main.add("div").set("class", "peaks")
	for _, peak := range charts.Peaks {
		section := addSection(peaks, "Peak rates: "+peak.Title)
		section.add("p").text(peak.Caption)
		section.add("div").set("class", "peak")
	}
	for _, t := range layout.Tables {
		addTable(main, t)
	}
}

func addSection(parent node, title string) node {
	section := parent.add("section")
	section.add("h2").text(title)
	return section
}

func addTable(parent node, t table) {
	addCell := func(row node, tag string, column int, text string) node {
		cell := row.add(tag)
		cell.text(text)
		if column >= t.Words {
			cell.set("class", "number")
		}
		return cell
	}
	section := addSection(parent, t.Title).set("class", "scrolls").set("tabindex", "0").set("aria-label", t.Title)
	grid := section.add("table")
	header := grid.add("thead").add("tr")
	for column, name := range t.Header {
		addCell(header, "th", column, name).set("scope", "col")
	}
	body := grid.add("tbody")
	for _, cells := range t.Rows {
		row := body.add("tr")
		for column, text := range cells {
			addCell(row, "td", column, text)
		}
	}
}

// A node is an element of the page.
type node struct{ *html.Node }

// add appends an element to n, and returns the new element.
func (n node) add(tag string) node {
	child := &html.Node{Type: html.ElementNode, Data: tag}
	n.AppendChild(child)
	return node{child}
}

// set gives n an attribute, and returns n.
func (n node) set(name, value string) node {
	n.Attr = append(n.Attr, html.Attribute{Key: name, Val: value})
	return n
}

func (n node) text(text string) {
	n.AppendChild(&html.Node{Type: html.TextNode, Data: text})
}
