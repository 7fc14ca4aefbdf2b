package server

import (
	"context"
	"sync"

	"github.com/sluice/sluice/internal/database/purges"
	"github.com/sluice/sluice/internal/database/seenstore"
	"github.com/sluice/sluice/internal/policy/seen"
)

// lookups is what operators' lookups and purges need. Each field may be nil.
type lookups struct {
	seen   *seen.Table
	store  *seenstore.Store
	purges *purges.Feed
}

// openSeen starts to remember clients, if an admin listener here or elsewhere can ask for them.
func (s *Server) openSeen() {
	if s.policy.Admin == nil && !s.sharesDatabase() {
		return
	}
	s.lookups.seen = seen.NewTable()
	if s.database != nil {
		s.lookups.store = seenstore.Open(s.database, s.lookups.seen, s.Log)
	}
}

func (s *Server) openPurges() {
	if s.sharesDatabase() {
		s.lookups.purges = purges.NewFeed(s.database, s.enforcer)
	}
}

func (s *Server) sharesDatabase() bool { return s.database != nil && s.database.Shared() }

func (l *lookups) start(ctx context.Context, running *sync.WaitGroup) {
	if l.store != nil {
		running.Go(func() { l.store.Run(ctx) })
	}
	if l.purges != nil {
		running.Go(func() { l.purges.Run(ctx) })
	}
}
