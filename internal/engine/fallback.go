package engine

import "github.com/sluice/sluice/internal/store"

// FailureMode says what a limiter does while its shared store fails.
type FailureMode uint8

// The failure modes.
const (
	FailLocal  FailureMode = iota // enforce this instance's share in memory
	FailOpen                      // admit
	FailClosed                    // turn away as unavailable
)

// applyFailureModes turns a call that the shared store failed into one for the
// fallback, which sees only the limits under FailLocal.
func (d *Decision) applyFailureModes(op store.Op, itemOf []int, entries []store.Entry) (store.Op, []int, []store.Entry) {
	d.Degraded = true
	kept := 0
	for i, entry := range entries {
		item := &d.Items[itemOf[i]]
		if item.Limiter.onFailure != FailLocal {
			item.Unknown = item.Outcome == Allowed
			if item.Unknown && item.Limiter.onFailure == FailClosed && !item.Shadow {
				item.Outcome = Unavailable
				op = store.Peek
			}
			continue
		}
		// A cost beyond the share waits for all of it, and the rest is debt.
		entry.Limit = item.Limiter.shares[item.index]
		entry.Need = min(entry.Need, entry.Limit.MaxNeed())
		if item.Outcome == Allowed {
			item.Limit = entry.Limit
		}
		entries[kept] = entry
		itemOf[kept] = itemOf[i]
		kept++
	}
	return op, itemOf[:kept], entries[:kept]
}
