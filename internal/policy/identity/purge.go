package identity

import (
	"github.com/maypok86/otter/v2"

	"github.com/sluice/sluice/internal/policy/config"
)

// Purge drops the cached answers of the key lookup that selects picks, and
// returns how many. client is empty for a key that was not known.
func (r *Resolver) Purge(selects func(key config.Digest, client string) bool) int {
	l := r.lookup
	if l == nil {
		return 0
	}
	l.purging.Lock()
	l.purges++
	l.purging.Unlock()

	purged := 0
	for _, cache := range []*otter.Cache[config.Digest, answer]{l.known, l.unknown} {
		for key, a := range cache.All() {
			if selects(key, a.client.ID) {
				cache.Invalidate(key)
				purged++
			}
		}
	}
	return purged
}

func (l *lookup) purgesSoFar() int {
	l.purging.Lock()
	defer l.purging.Unlock()
	return l.purges
}

// remember caches an answer, unless there was a purge while it was asked for.
// It may then be the very answer that the purge was meant to drop.
func (l *lookup) remember(key config.Digest, a answer, purgesBefore int) {
	l.purging.Lock()
	defer l.purging.Unlock()
	switch {
	case l.purges != purgesBefore:
	case a.client.Known():
		l.known.Set(key, a)
		l.unknown.Invalidate(key)
	default:
		l.unknown.Set(key, a)
		l.known.Invalidate(key)
	}
}
