// Package browsertest opens pages in headless Chromium, for tests.
package browsertest

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/internal/testkit/testprog"
)

// patience is long, because a loaded machine must not fail a test.
const patience = 90 * time.Second

// lastWords is logged to learn that every earlier console message has arrived.
const lastWords = "browsertest: done"

// A Page is the one tab of a browser that ends with the test. Its methods stop
// the test when they fail.
type Page struct {
	t        testing.TB
	ctx      context.Context
	expected []string
}

// Open loads url, which may be a file: URL. The test fails if the page logs an
// error or throws.
func Open(t testing.TB, url string) *Page {
	t.Helper()
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testprog.Find(t, "chromium", "chromium-browser", "google-chrome")),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium will not start as root otherwise
	}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	t.Cleanup(cancel)

	p := &Page{t: t, ctx: ctx}
	console := chromedp.Console(ctx)
	t.Cleanup(func() {
		p.Do("console.debug(" + strconv.Quote(lastWords) + ")")
		for m, err := range console {
			p.check("reading the console", err)
			if m.Text == lastWords {
				return
			}
			expected := slices.ContainsFunc(p.expected, func(s string) bool { return strings.Contains(m.Text, s) })
			if (m.Type == chromedp.ConsoleError || m.IsException()) && !expected {
				t.Errorf("console %s (%s)", m, m.URL)
			}
		}
	})
	// A screenshot would otherwise lose a scroll bar's width of the page.
	_, err := chromedp.Call(ctx, emulation.SetScrollbarsHidden, emulation.SetScrollbarsHiddenParams{Hidden: true})
	p.check("starting the browser", err)
	p.Resize(1280, 800)
	p.Go(url)
	return p
}

func (p *Page) check(doing string, err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("%s: %v", doing, err)
	}
}

// ExpectError excuses console errors that contain text.
func (p *Page) ExpectError(text string) { p.expected = append(p.expected, text) }

// Eval returns the value of a JavaScript expression.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression))
	p.check(expression, err)
	return value
}

// Do runs JavaScript statements.
func (p *Page) Do(statements string) {
	p.t.Helper()
	Eval[bool](p, "{"+statements+"}; true")
}

// Wait returns once a JavaScript condition holds. The page may load again meanwhile.
func (p *Page) Wait(condition string) {
	p.t.Helper()
	const interval = 50 * time.Millisecond
	deadline := time.Now().Add(patience)
	for {
		// The error of a page that is being replaced passes, so every error is tried again.
		holds, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		if err == nil && holds {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting for %s (error: %v); the page says:\n%s", condition, err, p.Text("body"))
		}
		time.Sleep(interval)
	}
}

// WaitText returns once the first element that matches selector shows text.
func (p *Page) WaitText(selector, text string) {
	p.t.Helper()
	element := "document.querySelector(" + strconv.Quote(selector) + ")"
	p.Wait(element + "?.checkVisibility() && " + element + ".innerText.includes(" + strconv.Quote(text) + ")")
}

// Text returns the text of the first element that matches selector.
func (p *Page) Text(selector string) string {
	p.t.Helper()
	return Eval[string](p, "document.querySelector("+strconv.Quote(selector)+").innerText")
}

// Count returns how many elements match selector.
func (p *Page) Count(selector string) int {
	p.t.Helper()
	return Eval[int](p, "document.querySelectorAll("+strconv.Quote(selector)+").length")
}

// Focus moves the keyboard to the first element that matches selector.
func (p *Page) Focus(selector string) {
	p.t.Helper()
	p.Do("document.querySelector(" + strconv.Quote(selector) + ").focus()")
}

// Press types keys: text, "\t", "\r", or the names in chromedp's kb package.
func (p *Page) Press(keys string) {
	p.t.Helper()
	p.check("typing", chromedp.Do(p.ctx, chromedp.KeyEvent(keys)))
}

// Resize sets the size of the window, in CSS pixels.
func (p *Page) Resize(width, height int64) {
	p.t.Helper()
	p.check("resizing", chromedp.Do(p.ctx, chromedp.EmulateViewport(width, height)))
}

// Prefer sets the reader's colour scheme: "light" or "dark".
func (p *Page) Prefer(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	p.check("setting the colour scheme", err)
}

// Go loads another page in the tab.
func (p *Page) Go(url string) {
	p.t.Helper()
	p.check("opening "+url, chromedp.Do(p.ctx, chromedp.Navigate(url)))
}

// SaveDownloadsIn has the browser save files in dir, without asking.
func (p *Page) SaveDownloadsIn(dir string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir})
	p.check("allowing downloads", err)
}
