package redisscript

import (
	"errors"
	"slices"
)

// notMerged is the answer of a merged plan that did not fit.
const notMerged = int64(-1)

var errReplyShape = errors.New("the script's reply has the wrong shape")

// An answer is the script's reply to one call.
type answer struct {
	now int64
	// states has an element for each key: first the values, then the others.
	states []any
	// refusedGroups is the script's verdict on a Take.
	refusedGroups []any
	// callsAhead is how many identical calls were charged on top of the states,
	// in a merged plan, before this one.
	callsAhead int64
}

// unreadable reports whether the script could not read one of the keys.
func (a *answer) unreadable() bool {
	return slices.ContainsFunc(a.states, func(state any) bool {
		_, isReason := state.([]any)
		return isReason
	})
}

func (a *answer) refuses(group int) bool {
	return slices.Contains(a.refusedGroups, any(int64(group)))
}

// Deliver hands each call its part of the script's reply, and returns the time
// at which they were decided. The top of batch.lua describes the reply.
func (b *Batch) Deliver(reply []any) (now int64, err error) {
	if len(reply) > 0 {
		now, _ = reply[0].(int64)
	}
	if now == 0 {
		return 0, errReplyShape
	}
	reader := replyReader{now: now, rest: reply[1:]}
	for i := range b.steps {
		if err := reader.readStep(&b.steps[i]); err != nil {
			return 0, err
		}
	}
	if len(reader.rest) > 0 {
		return 0, errReplyShape
	}
	return now, nil
}

type replyReader struct {
	now  int64
	rest []any
}

// readStep gives every call of the step its answer.
func (r *replyReader) readStep(s *step) error {
	merged := s.merged
	if merged && len(r.rest) > 0 && r.rest[0] == any(notMerged) {
		merged = false
		r.rest = r.rest[1:]
	}
	var a answer
	for i := range s.count() {
		switch {
		case i > 0 && merged:
			a.callsAhead++
		case i > 0 && (a.refuses(0) || a.unreadable()):
			// The call before changed nothing, so this one has the same answer.
		default:
			var err error
			a, err = r.readAnswer(s.first.KeyCount())
			if err != nil {
				return err
			}
		}
		s.call(i).answer = a
	}
	return nil
}

func (r *replyReader) readAnswer(keyCount int) (answer, error) {
	if len(r.rest) < keyCount {
		return answer{}, errReplyShape
	}
	end := keyCount
	for end < len(r.rest) && isGroup(r.rest[end]) {
		end++
	}
	a := answer{now: r.now, states: r.rest[:keyCount], refusedGroups: r.rest[keyCount:end]}
	r.rest = r.rest[end:]
	return a, nil
}

func isGroup(element any) bool {
	number, isNumber := element.(int64)
	return isNumber && number != notMerged
}
