package config

import (
	"crypto/sha256"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

// A clientsCache keeps the clients file that was parsed last, so that a reload
// which leaves it alone need not parse a million entries again. A policy shares
// one with those that are reloaded from it.
type clientsCache struct {
	last atomic.Pointer[parsedClients]
}

// parsedClients is the result of reading a clients file that had no mistakes.
// It is never changed.
type parsedClients struct {
	path      string
	content   [sha256.Size]byte
	variables map[string]string // those that the file names
	listed    []listing         // the policy's own entries, then the file's
	inline    int               // how many of listed are the policy's own
	byDigest  map[Digest]*Account
}

// isCurrent reports whether parsing path would give the same entries again. It
// compares content, since a file's size and time can stay the same through an edit.
func (p *parsedClients) isCurrent(path string, env func(string) (string, bool)) bool {
	if p == nil || p.path != path {
		return false
	}
	for name, was := range p.variables {
		if value, ok := env(name); !ok || value != was {
			return false
		}
	}
	content, ok := digestOfFile(path)
	return ok && content == p.content
}

func digestOfFile(path string) (digest [sha256.Size]byte, ok bool) {
	// A pipe can be read only once, and that is left to the parser.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return digest, false
	}
	f, err := os.Open(path)
	if err != nil {
		return digest, false
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(f, maxClientsBytes+1)); err != nil {
		return digest, false
	}
	return [sha256.Size]byte(hash.Sum(nil)), true
}

// A variableLog notes the variables that are looked up through it.
type variableLog struct {
	env func(string) (string, bool)

	mu     sync.Mutex
	values map[string]string
}

func (l *variableLog) lookUp(name string) (string, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	value, ok := l.env(name)
	l.values[name] = value
	return value, ok
}
