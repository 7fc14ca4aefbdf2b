package memory_test

import (
	"context"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func openFileStore(b *testing.B, dir string) *sluice.FileStore {
	store, err := sluice.OpenFileStore(dir)
	assert.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, store.Close()) })
	return store
}

// BenchmarkLoad opens a directory with a million keys.
func BenchmarkLoad(b *testing.B) {
	ctx := context.Background()
	dir := b.TempDir()
	keys := makeKeys(1_000_000)
	oncePerDay := func(store *sluice.FileStore) *sluice.Limiter {
		return assert.Must(sluice.New("bench", sluice.PerDay(1).Using(sluice.TokenBucket), sluice.WithStore(store)))
	}
	store := openFileStore(b, dir)
	lim := oncePerDay(store)
	for _, key := range keys {
		assert.Must(lim.Allow(ctx, key))
	}
	assert.NoError(b, store.Close())

	for b.Loop() {
		store, err := sluice.OpenFileStore(dir)
		b.StopTimer()
		assert.NoError(b, err)
		lim := oncePerDay(store)
		for _, key := range keys {
			if assert.Must(lim.Allow(ctx, key)).Allowed {
				b.Fatalf("the count of %s was lost", key)
			}
		}
		assert.NoError(b, store.Close())
		b.StartTimer()
	}
}
