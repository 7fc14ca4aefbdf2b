package memory

// prefetch starts to bring a slot into the processor's cache, and does not wait
// for it. Go has no way to say that but assembly.
//
//go:noescape
func prefetch(at *slot)
