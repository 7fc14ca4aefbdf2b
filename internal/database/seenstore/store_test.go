package seenstore

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/seen"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/databasetest"
)

func TestInstancesMergeWhatTheySaw(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, create databasetest.Maker) {
		db := databasetest.Open(t, create(t))
		start := time.Now()
		// Each call is another instance.
		save := func(id, plan, key string, second int) {
			store := Open(db, seen.NewTable(), slog.Default())
			verdicts := []observe.Verdict{{Rule: "api", Key: key}}
			store.table.Decided(&observe.Record{Client: id, Tenant: "Big", Plan: plan, Began: start.Add(time.Duration(second) * time.Second), Verdicts: verdicts})
			assert.NoError(t, store.Save(t.Context()))
		}
		reader := Open(db, seen.NewTable(), slog.Default())
		find := func(field seen.Field, text string) (found string) {
			for _, c := range assert.Must(reader.table.Find(t.Context(), seen.Query{Field: field, Text: text})) {
				found += fmt.Sprintf("%s %s", c.ID, c.Plan)
				for _, key := range c.Keys {
					found += " " + key.Counted
				}
				found += ";"
			}
			return found
		}

		save("acme", "pro", "client:4:acmeheader:6:secret", 2)
		save("acme", "free", "path:2:/\xff", 1)
		save("bob", "free", "client:3:bob", 3)
		const acme, bob = "acme pro client:4:acmeheader:0: path:2:/\xff;", "bob free client:3:bob;"
		assert.Equal(t, "by id", find(seen.ByID, "acme"), acme)
		assert.Equal(t, "by tenant", find(seen.ByTenant, "Big"), bob+acme)
		assert.Equal(t, "by part of a name", find(seen.ByPartOfName, "CM"), acme)

		assert.NoError(t, reader.prune(t.Context(), start, 1))
		assert.Equal(t, "past the most", find(seen.ByTenant, "Big"), bob)
		assert.NoError(t, reader.prune(t.Context(), start.Add(keep+time.Hour), maxClients))
		assert.Equal(t, "past the time", find(seen.ByTenant, "Big"), "")
	})
}
