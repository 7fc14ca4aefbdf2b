// Package redisscript is the Lua script that decides in Redis, and the bytes
// that go to it and come back. It does no I/O.
//
// The script checks and charges, and returns its verdict with the states that it
// found. Go then repeats the decision on them with store.Decide, which gives every
// figure of the result: Redis's CPU is scarce, and both stores share that code.
// If the two verdicts differ, the call fails.
package redisscript

import (
	"crypto/sha1" //nolint:gosec // Redis names scripts by SHA-1
	"embed"
	"encoding/hex"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/internal/algorithm"
)

//go:embed lua/*.lua
var files embed.FS

// Probe is a script that takes any keys, and fails unless the server is fit to
// decide. It leaves nothing behind.
//
//go:embed lua/probe.lua
var Probe string

// CrossSlotProbe is a script that takes keys as plain arguments, and fails unless
// the server lets it use them all. It leaves nothing behind.
//
//go:embed lua/crossslotprobe.lua
var CrossSlotProbe string

// Script is Lua source and the name by which Redis knows it.
type Script struct {
	Source, SHA string
}

// kindSet has a bit for each algorithm.
type kindSet uint8

// Scripts builds and keeps the script for each set of algorithms. Lua defines
// its functions anew on every run, so a script holds only those that it needs.
// The zero value is ready, and safe for concurrent use.
type Scripts struct {
	built [1 << 8]atomic.Pointer[Script]
}

func (s *Scripts) get(kinds kindSet) *Script {
	script := s.built[kinds].Load()
	if script == nil {
		script = build(kinds)
		s.built[kinds].Store(script)
	}
	return script
}

func build(kinds kindSet) *Script {
	names := []string{"algorithm"}
	for kind, needs := range [...][]string{
		algorithm.TokenBucket:    {"tokenbucket"},
		algorithm.GCRA:           {"gcra"},
		algorithm.FixedWindow:    {"calendar", "fixedwindow"},
		algorithm.SlidingLog:     {"ownkeys", "logkey", "slidinglog"},
		algorithm.SlidingCounter: {"slidingcounter"},
		algorithm.LeakyBucket:    {"gcra", "leakybucket"},
		algorithm.Concurrent:     {"ownkeys", "concurrent"},
	} {
		for _, name := range needs {
			if kinds&(1<<kind) != 0 && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	var source strings.Builder
	for _, name := range append(names, "batch", "shortcut", "value", "decide") {
		text, err := files.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // the files are embedded
		}
		source.Write(text)
	}
	sum := sha1.Sum([]byte(source.String())) //nolint:gosec // see the import
	return &Script{Source: source.String(), SHA: hex.EncodeToString(sum[:])}
}
