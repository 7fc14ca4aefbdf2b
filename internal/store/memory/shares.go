package memory

import (
	"maps"
	"sort"
)

// planCuts says how many bytes each rule has to give up, so that excess bytes
// are freed. held is what each rule with keys holds.
//
// Only rules with at least an equal share are cut, the largest first, so a flood
// of keys under one rule cannot erase the counts of a smaller one. None is cut
// below a third of that share. If that frees too little, as it can among many
// rules of much the same size, shares are worked out again from what is left.
func planCuts(held map[ruleNumber]int64, excess int64) map[ruleNumber]int64 {
	left := maps.Clone(held)
	cuts := map[ruleNumber]int64{}
	for excess > 0 {
		large, equalShare := largeRules(left)
		if len(large) == 0 {
			break
		}
		level := max(levelThatFrees(large, excess), equalShare/3)
		for rule, bytes := range large {
			if bytes > level {
				cuts[rule] += bytes - level
				excess -= bytes - level
				left[rule] = level
			}
		}
	}
	return cuts
}

// largeRules returns the rules that hold something, and at least an equal share.
func largeRules(held map[ruleNumber]int64) (large map[ruleNumber]int64, equalShare int64) {
	var total int64
	for _, bytes := range held {
		total += bytes
	}
	if total == 0 {
		return nil, 0
	}
	equalShare = total / int64(len(held))
	large = maps.Clone(held)
	maps.DeleteFunc(large, func(_ ruleNumber, bytes int64) bool { return bytes < equalShare })
	return large, equalShare
}

// levelThatFrees is the highest level to which the rules can be cut and free
// excess bytes, or 0 if they hold less than that.
func levelThatFrees(held map[ruleNumber]int64, excess int64) int64 {
	var largest int64
	for _, bytes := range held {
		largest = max(largest, bytes)
	}
	tooHigh := sort.Search(int(largest), func(level int) bool {
		var freed int64
		for _, bytes := range held {
			freed += max(bytes-int64(level), 0)
		}
		return freed < excess
	})
	return max(int64(tooHigh)-1, 0)
}
