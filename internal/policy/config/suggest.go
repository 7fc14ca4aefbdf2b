package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest says what to write in place of word: the choice that it resembles, or else all of them.
func suggest(word string, choices []string) string {
	if choice, ok := nearest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", choice)
	}
	if len(choices) == 1 {
		return "write " + choices[0]
	}
	return "write one of " + strings.Join(choices, ", ")
}

// nearest returns the choice that word is most likely a slip for.
func nearest(word string, choices []string) (best string, ok bool) {
	const longestWord = 100
	if len(word) > longestWord {
		return "", false
	}
	plain := strings.NewReplacer("_", "", "-", "", " ", "")
	word = plain.Replace(strings.ToLower(word))
	least := min(len(word)/2, 2) + 1
	for _, choice := range choices {
		if d := levenshtein.ComputeDistance(word, plain.Replace(strings.ToLower(choice))); d < least {
			best, least, ok = choice, d, true
		}
	}
	return best, ok
}
