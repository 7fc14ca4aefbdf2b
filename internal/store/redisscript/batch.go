package redisscript

import (
	"bytes"
	"errors"
	"slices"
)

const (
	// MaxCalls is the most calls in one run of the script. Redis serves nobody
	// else meanwhile, and a plan's number must fit a byte.
	MaxCalls = 128
	// MaxKeys is the number of keys at which a batch is full.
	MaxKeys = 1024
)

// Batch is the calls of one run of the script.
type Batch []*Call

// Command returns the arguments of an EVALSHA, and the script that it names.
// A now of 0 means Redis's clock; only tests give another.
func (b Batch) Command(scripts *Scripts, now int64) ([]any, *Script) {
	var kinds kindSet
	var values, keys int
	for _, c := range b {
		kinds |= c.kinds
		values += len(c.values)
		keys += c.KeyCount()
	}
	script := scripts.get(kinds)
	args := append(make([]any, 0, keys+5), "evalsha", script.SHA, keys)
	for _, c := range b {
		for i := range c.values {
			args = append(args, c.values[i])
		}
	}
	for _, c := range b {
		for i := range c.others {
			args = append(args, c.others[i])
		}
	}

	head := appendUint(appendUint(make([]byte, 0, 16+len(b)), now, timeSize), int64(values), 4)
	plans := make([][]byte, 0, 4)
	for _, c := range b {
		i := slices.IndexFunc(plans, func(plan []byte) bool { return bytes.Equal(plan, c.plan) })
		if i < 0 {
			i = len(plans)
			plans = append(plans, c.plan)
		}
		head = append(head, byte(i+1))
	}
	args = append(args, head)
	for _, plan := range plans {
		args = append(args, plan)
	}
	return args, script
}

// Deliver hands each call its part of the script's reply, and returns the time
// at which they were decided.
func (b Batch) Deliver(reply []any) (now int64, err error) {
	var values, keys int
	for _, c := range b {
		values += len(c.values)
		keys += c.KeyCount()
	}
	if len(reply) == keys+1 {
		now, _ = reply[keys].(int64)
	}
	if now == 0 {
		return 0, errors.New("the script's reply has the wrong shape")
	}
	others := reply[values:]
	for _, c := range b {
		c.now = now
		c.valueReplies, reply = reply[:len(c.values)], reply[len(c.values):]
		c.otherReplies, others = others[:len(c.others)], others[len(c.others):]
	}
	return now, nil
}

// SharesKeys reports whether two calls name the same keys.
func (c *Call) SharesKeys(other *Call) bool {
	return slices.Equal(c.values, other.values) && slices.Equal(c.others, other.others)
}
