package store

import (
	"errors"
	"fmt"
	"sync"
)

// An error of Apply says what became of the call:
//
//   - ErrTooManyLimits: the call is wrong, and the store is well.
//   - ErrNotRun: it changed nothing and never will, so it may be sent again.
//   - *Pending: it has no answer yet, or ran only in part. Then tells the rest.
//   - any other: it may have run. Sending it again could charge twice.

// MaxEntries is the most limits in one call, in every store.
const MaxEntries = 1024

// ErrTooManyLimits is the error of a call with more than MaxEntries limits.
var ErrTooManyLimits = fmt.Errorf("one call can have at most %d limits", MaxEntries)

// ErrNotRun matches, with errors.Is, the error of a call that is known to have
// changed nothing.
var ErrNotRun = errors.New("the call did not run")

// MarkNotRun returns an error that reads as err does, and also matches ErrNotRun.
func MarkNotRun(err error) error { return notRunError{err} }

type notRunError struct{ error }

func (e notRunError) Is(target error) bool { return target == ErrNotRun }
func (e notRunError) Unwrap() error        { return e.error }

// Fate is what became of one entry of a call that failed.
type Fate uint8

// The fates.
const (
	Doubtful Fate = iota // it may have run
	NotRun               // it changed nothing
	Ran                  // it ran, and the entry's Result and At are valid
)

// FateOf is the fate of all the entries of a call that returned err. It does not
// look into a Pending.
func FateOf(err error) Fate {
	switch {
	case err == nil:
		return Ran
	case errors.Is(err, ErrNotRun):
		return NotRun
	}
	return Doubtful
}

// Pending is the error of a call whose entries' fates are told later: it was
// sent and not answered in time, or only some of its entries ran.
//
// If a late Take took concurrency slots, the store frees them. Any other entry
// that shows Charged stays charged, for the caller to keep or refund.
type Pending struct {
	cause error

	mu       sync.Mutex
	resolved bool
	entries  []Entry
	fates    []Fate
	listener func([]Entry, []Fate)
}

// NewPending returns a Pending that reads as cause does. The store that makes it
// must call Resolve once, at the latest when it closes.
func NewPending(cause error) *Pending { return &Pending{cause: cause} }

// Error is the text of the cause. There is no Unwrap, since the cause may say
// ErrNotRun of one part when another part ran.
func (p *Pending) Error() string { return p.cause.Error() }

// Then calls listener once, when the fates are known, which may be at once. It
// gets a copy of the call's entries, in their order, and the fate of each. It
// must not block or call the store. A Pending takes one listener.
func (p *Pending) Then(listener func(entries []Entry, fates []Fate)) {
	p.mu.Lock()
	p.listener = listener
	resolved := p.resolved
	p.mu.Unlock()
	if resolved {
		listener(p.entries, p.fates)
	}
}

// Resolve hands the entries and their fates to the listener, now or when it comes.
func (p *Pending) Resolve(entries []Entry, fates []Fate) {
	p.mu.Lock()
	p.resolved = true
	p.entries = entries
	p.fates = fates
	listener := p.listener
	p.mu.Unlock()
	if listener != nil {
		listener(entries, fates)
	}
}
