package replay

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// printable spells out whatever could steer a terminal or reorder the text around it.
func printable(s string) string {
	var b strings.Builder
	for _, c := range s {
		if unicode.IsPrint(c) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return b.String()
}

// escapeControls does the same for JSON, whose encoder lets the C1 controls through.
func escapeControls(json string) string {
	var b strings.Builder
	for _, c := range json {
		if c == '\n' || unicode.IsPrint(c) {
			b.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// grouped writes 1234567 as 1,234,567.
func grouped[N int | int64](n N) string {
	return message.NewPrinter(language.English).Sprint(n)
}

// percent never rounds some to none, or most to all.
func percent[N int | int64](part, whole N) string {
	share := 100 * float64(part) / float64(max(whole, 1))
	switch {
	case part > 0 && share < 0.01:
		return "<0.01%"
	case part < whole && share > 99.99:
		return ">99.99%"
	}
	return strconv.FormatFloat(share, 'f', 2, 64) + "%"
}

func plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}
