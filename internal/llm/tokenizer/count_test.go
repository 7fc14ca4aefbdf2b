package tokenizer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const sentence = "The miller opened the gate at dawn, and by noon 37 sacks of flour stood ready by the door. "

func prose(size int) string {
	r := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields(sentence)
	var b strings.Builder
	for b.Len() < size {
		b.WriteString(words[r.IntN(len(words))] + " ")
	}
	return b.String()
}

func unbrokenCJK(size int) string {
	r := rand.New(rand.NewPCG(3, 4))
	letters := []rune("水门在清晨打开磨坊主人中午已经准备好三十七袋面粉放旁边")
	var b strings.Builder
	for b.Len() < size {
		b.WriteRune(letters[r.IntN(len(letters))])
	}
	return b.String()
}

func TestCountUsesTheRealVocabulary(t *testing.T) {
	for text, want := range map[string]int64{"": 0, "hello world": 2, "tiktoken is great!": 6, "antidisestablishmentarianism": 6} {
		if got := Count(text); got != want || Estimate(text) != want {
			t.Errorf("%q: Count %d, Estimate %d, want %d", text, got, Estimate(text), want)
		}
	}
}

func TestEstimateOfLongTextIsWithinFivePercent(t *testing.T) {
	for name, text := range map[string]string{
		"prose":           prose(200_000),
		"unbroken CJK":    unbrokenCJK(200_000),
		"prose, then CJK": prose(100_000) + unbrokenCJK(50_000),
	} {
		got, want := Estimate(text), Count(text)
		t.Logf("%s: %d for %d", name, got, want)
		if got < want*95/100 || got > want*105/100 {
			t.Errorf("%s: estimate %d, count %d", name, got, want)
		}
	}
}

func TestSampleIsBoundedAndIgnoresHowTextIsAdded(t *testing.T) {
	text := prose(100_000) + unbrokenCJK(300_000)
	var s Sample
	for piece := range slices.Chunk([]byte(text), 77) {
		s.Add(string(piece))
	}
	if got, want := s.Tokens(), Estimate(text); got != want || len(s.kept) > sampleSize {
		t.Errorf("got %d from %d bytes kept, want %d", got, len(s.kept), want)
	}
}

func BenchmarkEstimate(b *testing.B) {
	Load()
	for _, size := range []int{4 << 10, 1 << 20} {
		for name, text := range map[string]string{"prose": prose(size), "CJK": unbrokenCJK(size)} {
			b.Run(fmt.Sprintf("%s/%dKiB", name, size>>10), func(b *testing.B) {
				for b.Loop() {
					Estimate(text)
				}
			})
		}
	}
}
