// Package tokens counts and splits text with the o200k_base tokenizer.
package tokens

import (
	"strings"
	"sync"

	"github.com/tiktoken-go/tokenizer/codec"
)

// encoding builds the vocabulary on first use. It never changes afterwards.
var encoding = sync.OnceValue(codec.NewO200kBase)

// Load builds the vocabulary now, so that the first count does not wait for it.
func Load() { encoding() }

// Count returns the exact number of tokens in text.
func Count(text string) int64 {
	if text == "" {
		return 0
	}
	// The codec fails only in its strict mode or with a timeout; neither is set.
	n, _ := encoding().Count(text)
	return int64(n)
}

// Estimate is Count for up to 16 KiB of text, and counts a sample of more.
func Estimate(text string) int64 {
	var s Sample
	s.Add(text)
	return s.Tokens()
}

const (
	sampleSize = 16 << 10
	windowSize = 256
)

// A Sample estimates the tokens of a text of any length in fixed memory, from
// windows spread evenly over it. The zero value is an empty text.
type Sample struct {
	kept  []byte // window i of the text is here if i is a multiple of 1<<level
	level uint
	size  int64
}

// Add appends to the text.
func (s *Sample) Add(text string) {
	for text != "" {
		stride := int64(windowSize) << s.level
		offset := s.size % stride
		n := min(int64(len(text)), stride-offset)
		if offset < windowSize {
			if len(s.kept) == sampleSize {
				s.thin()
				continue
			}
			n = min(n, windowSize-offset)
			s.kept = append(s.kept, text[:n]...)
		}
		text, s.size = text[n:], s.size+n
	}
}

// thin drops every second window.
func (s *Sample) thin() {
	for at := windowSize; at < sampleSize/2; at += windowSize {
		copy(s.kept[at:at+windowSize], s.kept[2*at:])
	}
	s.kept = s.kept[:sampleSize/2]
	s.level++
}

// Reset empties the text.
func (s *Sample) Reset() { *s = Sample{kept: s.kept[:0]} }

// Tokens returns the estimate, which is exact while the whole text is kept.
func (s *Sample) Tokens() int64 {
	// The edges of a window may cut a character.
	text := strings.ToValidUTF8(string(s.kept), "")
	if text == "" {
		return s.size
	}
	return Count(text) * s.size / int64(len(text))
}
