package controls

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Max is the most controls that are in force at one time.
const Max = 250_000

// A Table holds the controls in force. A change touches only its own entry,
// however many there are. The zero value is empty.
type Table struct {
	Blocks

	digestKey atomic.Pointer[[]byte]

	// mu is for writers and lists. Requests never take it.
	mu         sync.Mutex
	byID       map[string]*Control
	byRule     map[string]*RuleControls
	soonestEnd int64 // no control ends before it
}

// Apply puts a control in force, or takes it out if it is revoked or has ended.
func (t *Table) Apply(c *Control, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.byID[c.ID]; old != nil {
		t.removeLocked(old)
	}
	if c.InForce(now) {
		t.addLocked(c)
	}
}

// Replace makes the table hold just these controls. Those that it holds already
// stay in force throughout.
func (t *Table) Replace(all []*Control, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	wanted := make(map[string]bool, len(all))
	for _, c := range all {
		wanted[c.ID] = c.InForce(now)
		if wanted[c.ID] && t.byID[c.ID] == nil {
			t.addLocked(c)
		}
	}
	for id, c := range t.byID {
		if !wanted[id] {
			t.removeLocked(c)
		}
	}
}

// Sweep frees the controls that have ended. Requests ignore them even before.
func (t *Table) Sweep(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Unix() < t.soonestEnd {
		return
	}
	t.soonestEnd = math.MaxInt64
	for _, c := range t.byID {
		if !c.InForce(now) {
			t.removeLocked(c)
		} else if c.Ends != nil {
			t.soonestEnd = min(t.soonestEnd, *c.Ends)
		}
	}
}

// Len returns how many controls are held.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byID)
}

// InForce returns the controls in force for which keep is true, newest first.
func (t *Table) InForce(now time.Time, keep func(*Control) bool) []*Control {
	t.mu.Lock()
	defer t.mu.Unlock()
	var found []*Control
	for _, c := range t.byID {
		if c.InForce(now) && keep(c) {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, func(a, b *Control) int { return cmp.Compare(b.Sequence, a.Sequence) })
	return found
}

// OfRule returns the overrides and grants of a rule, now and later.
func (t *Table) OfRule(name string) *RuleControls {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ofRuleLocked(name)
}

func (t *Table) ofRuleLocked(name string) *RuleControls {
	if t.byRule == nil {
		t.byRule = map[string]*RuleControls{}
	}
	if t.byRule[name] == nil {
		t.byRule[name] = new(RuleControls)
	}
	return t.byRule[name]
}

func (t *Table) addLocked(c *Control) {
	if t.byID == nil {
		t.byID = map[string]*Control{}
	}
	t.byID[c.ID] = c
	if c.Ends != nil {
		t.soonestEnd = min(t.soonestEnd, *c.Ends)
	}
	t.editLocked(c, func(list []*Control) []*Control {
		return append(slices.Clip(list), c)
	})
}

func (t *Table) removeLocked(c *Control) {
	delete(t.byID, c.ID)
	t.editLocked(c, func(list []*Control) []*Control {
		return slices.DeleteFunc(slices.Clone(list), func(other *Control) bool { return other == c })
	})
}

// An edit returns a changed copy of a list, since requests may be reading the list.
type edit func([]*Control) []*Control

// editLocked changes the list of the controls that have the same subject as c.
// A kind that only a later release knows has no list, and no effect here.
func (t *Table) editLocked(c *Control, change edit) {
	switch c.Kind {
	case Block:
		t.edit(c, change)
	case Override, Grant:
		t.ofRuleLocked(c.Rule).edit(c.Counted, change)
	case Reset:
	}
}

// SetDigestKey sets the key of Digest. All instances that share controls have the same.
func (t *Table) SetDigestKey(key []byte) { t.digestKey.Store(&key) }

// Digest stands in for text that may hold a credential. It is empty until the
// key is set, and until then there are no controls to find.
func (t *Table) Digest(text string) string {
	key := t.digestKey.Load()
	if key == nil {
		return ""
	}
	mac := hmac.New(sha256.New, *key)
	_, _ = mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
