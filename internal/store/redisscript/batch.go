package redisscript

import (
	"bytes"
	"slices"

	"github.com/sluice/sluice/internal/store"
)

const (
	// MaxCalls is the most calls in one run of the script. Redis serves nobody
	// else meanwhile, and a count of calls or of plans must fit a byte.
	MaxCalls = 128
	// MaxKeys is the number of keys at which a batch is full.
	MaxKeys = 1024
)

// Batch is the calls of one run of the script. They are decided as if each had
// run alone, in the order in which they were added. The zero value is empty.
//
// Each value is read and written once, however many calls name it. Identical
// calls form one step, which the script first tries to admit as one charge.
type Batch struct {
	steps  []step
	kinds  kindSet
	values keySet
	others keySet
	// keyNumbers has the numbers of each step's keys, one step after the other.
	keyNumbers []int
}

// A step is one call and the identical ones that follow it.
type step struct {
	first   *Call
	repeats []*Call
	merged  bool // the script is given a merged plan
}

func (s *step) count() int { return 1 + len(s.repeats) }

// call is the i-th of the step's calls.
func (s *step) call(i int) *Call {
	if i == 0 {
		return s.first
	}
	return s.repeats[i-1]
}

// A keySet numbers keys from 0, and knows which step used each of them last.
type keySet struct {
	keys     []string
	lastStep []int
	numbers  map[string]int
}

// use notes that a step uses the key, and returns the key's number.
func (s *keySet) use(key string, step int) int {
	number, known := s.numbers[key]
	if known {
		s.lastStep[number] = step
		return number
	}
	if s.numbers == nil {
		s.numbers = map[string]int{}
	}
	s.numbers[key] = len(s.keys)
	s.keys = append(s.keys, key)
	s.lastStep = append(s.lastStep, step)
	return len(s.keys) - 1
}

// latestStep is the latest step that uses any of the keys, or -1.
func (s *keySet) latestStep(keys []string) int {
	latest := -1
	for _, key := range keys {
		if number, known := s.numbers[key]; known {
			latest = max(latest, s.lastStep[number])
		}
	}
	return latest
}

func (s *keySet) reset() {
	s.keys = s.keys[:0]
	s.lastStep = s.lastStep[:0]
	clear(s.numbers)
}

// Reset empties the batch, and keeps its memory for the next one.
func (b *Batch) Reset() {
	clear(b.steps)
	b.steps = b.steps[:0]
	b.keyNumbers = b.keyNumbers[:0]
	b.kinds = 0
	b.values.reset()
	b.others.reset()
}

// Add appends a call, which the batch uses until its reply has been delivered.
func (b *Batch) Add(c *Call) {
	// A call may join only the latest step that uses any of its keys. It then
	// overtakes no call that could change its result.
	latest := max(b.values.latestStep(c.values), b.others.latestStep(c.others))
	if latest >= 0 && c.repeats(b.steps[latest].first) {
		b.steps[latest].repeats = append(b.steps[latest].repeats, c)
		return
	}
	for _, key := range c.values {
		b.keyNumbers = append(b.keyNumbers, b.values.use(key, len(b.steps)))
	}
	for _, key := range c.others {
		b.keyNumbers = append(b.keyNumbers, b.others.use(key, len(b.steps)))
	}
	b.kinds |= c.kinds
	b.steps = append(b.steps, step{first: c})
}

func (c *Call) repeats(other *Call) bool {
	return c.op == store.Take && bytes.Equal(c.plan, other.plan) && c.SharesKeys(other)
}

// Input is what one run of the script is given.
type Input struct {
	Script *Script
	// Keys may be declared to Redis as the script's keys. If they are not, they
	// must come before Args, and may then belong to any slots of one Cluster node.
	Keys []string
	Args [][]byte
}

// Input encodes the batch, as the top of batch.lua describes. A now of 0 means
// Redis's clock; only tests give another. The result is valid until Reset.
func (b *Batch) Input(scripts *Scripts, now int64) Input {
	header := make([]byte, 0, 16+3*len(b.steps)+indexSize*len(b.keyNumbers))
	header = appendUint(header, now, timeSize)
	header = appendUint(header, int64(len(b.values.keys)), indexSize)

	var plans planList
	keyNumbers := b.keyNumbers
	for i := range b.steps {
		s := &b.steps[i]
		count := int64(s.count())
		s.merged = count > 1 && s.first.canMerge(count)
		var mergedPlan byte
		if s.merged {
			mergedPlan = plans.number(s.first.appendPlan(nil, count))
		}
		header = append(header, plans.number(s.first.plan), mergedPlan, byte(count))
		for _, number := range keyNumbers[:s.first.KeyCount()] {
			header = appendUint(header, int64(number+1), indexSize)
		}
		keyNumbers = keyNumbers[s.first.KeyCount():]
	}
	slices.Reverse(plans)
	return Input{
		Script: scripts.get(b.kinds),
		Keys:   append(b.values.keys, b.others.keys...),
		Args:   append(plans, header),
	}
}

// A planList holds each plan once. Most batches have very few.
type planList [][]byte

// number finds or adds a plan, and returns its number, from 1.
func (l *planList) number(plan []byte) byte {
	for i, known := range *l {
		if bytes.Equal(known, plan) {
			return byte(i + 1)
		}
	}
	*l = append(*l, plan)
	return byte(len(*l))
}
