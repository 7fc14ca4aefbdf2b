package replay

import (
	"fmt"
	"io"
	"time"

	"github.com/sluice/sluice/internal/replay/accesslog"
)

// progress keeps one line of a terminal up to date, once a run has lasted a second.
type progress struct {
	terminal io.Writer // nil shows nothing
	verb     string
	size     int64 // of all inputs, or 0 if one is a pipe
	next     time.Time
	shown    bool
}

func newProgress(terminal io.Writer, verb string, inputs []accesslog.Input) *progress {
	p := &progress{terminal: terminal, verb: verb, next: time.Now().Add(time.Second)}
	for _, in := range inputs {
		if in.Once {
			p.size = 0
			break
		}
		p.size += in.Size
	}
	return p
}

const clearLine = "\r\x1b[K"

func (p *progress) update(requests, bytes int64) {
	if p.terminal == nil || time.Now().Before(p.next) {
		return
	}
	p.next, p.shown = time.Now().Add(200*time.Millisecond), true
	line := p.verb + ": " + plural(requests, "request")
	if p.size > 0 {
		line += fmt.Sprintf(", %d%%", min(100*bytes/p.size, 100))
	}
	fmt.Fprint(p.terminal, clearLine+line)
}

func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(p.terminal, clearLine)
	}
}
