package memory

import (
	"maps"
	"testing"
)

func TestOnlyRulesWithAnEqualShareOrMoreAreCut(t *testing.T) {
	type bytesOf = map[ruleNumber]int64
	for name, c := range map[string]struct {
		held   bytesOf
		excess int64
		want   bytesOf
	}{
		"a lone rule":                 {bytesOf{0: 1000}, 200, bytesOf{0: 200}},
		"a rule just under its share": {bytesOf{0: 490, 1: 510}, 300, bytesOf{1: 300}},
		"the largest goes first":      {bytesOf{0: 10, 1: 400, 2: 590}, 100, bytesOf{2: 100}},
		"two floods end level":        {bytesOf{0: 10, 1: 400, 2: 590}, 290, bytesOf{1: 50, 2: 240}},
		"equal rules":                 {bytesOf{0: 500, 1: 500}, 200, bytesOf{0: 100, 1: 100}},
		"one cut frees too little":    {bytesOf{0: 290, 1: 290, 2: 320}, 260, bytesOf{0: 20, 1: 20, 2: 220}},
		"more than there is":          {bytesOf{0: 10, 1: 90}, 500, bytesOf{0: 10, 1: 90}},
		"no excess":                   {bytesOf{0: 1000}, 0, bytesOf{}},
	} {
		if got := planCuts(c.held, c.excess); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
