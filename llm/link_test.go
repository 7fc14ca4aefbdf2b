package llm_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestOnlyThisPackageBringsInTheTokenizer(t *testing.T) {
	for dir, want := range map[string]bool{".": true, "..": false, "../httplimit": false} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", dir).Output()
		if got := strings.Contains(string(deps), "tiktoken"); err != nil || got != want {
			t.Errorf("%s links the tokenizer: %v, %v", dir, got, err)
		}
	}
}
