package engine

// LimitBacklog makes room for only so many updates with an empty key.
func (b *Backend) LimitBacklog(updates int) { b.fallback.backlog.maxBytes = updates * updateBytes }
