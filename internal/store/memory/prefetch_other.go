//go:build !amd64

package memory

// prefetch is only a hint, and has been measured only on amd64.
func prefetch(*slot) {}
