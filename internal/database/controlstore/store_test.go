package controlstore_test

import (
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/database/controlstore"
	"github.com/sluice/sluice/internal/policy/controls"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/databasetest"
)

func open(t *testing.T, options database.Options, dir string) *controlstore.Store {
	db := assert.Must(database.Open(options))
	t.Cleanup(func() { _ = db.Close() })
	return controlstore.Open(db, new(controls.Table), controlstore.Options{Dir: dir, Log: slog.New(slog.DiscardHandler)})
}

func block(client string) func() (*controls.Control, error) {
	return func() (*controls.Control, error) {
		return &controls.Control{Kind: controls.Block, Client: client, Note: "'); DROP TABLE x; \x00\xff"}, nil
	}
}

func TestInstancesThatWriteAtOnceEndWithTheSameControls(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, create databasetest.Maker) {
		options := create(t)
		stores := []*controlstore.Store{open(t, options, ""), open(t, options, "")}
		for _, s := range stores {
			assert.NoError(t, s.Refresh(t.Context()))
		}
		var writing sync.WaitGroup
		for _, s := range stores {
			writing.Go(func() {
				for i := range 10 {
					id := strconv.Itoa(i)
					if _, err := s.Add(t.Context(), controlstore.Once{Key: id, Request: id}, block(id)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		writing.Wait()
		newest := stores[0].InForce(controlstore.Filter{}, 1)[0]
		assert.Must(stores[0].Revoke(t.Context(), newest.ID, "support"))

		for _, s := range stores {
			assert.NoError(t, s.Refresh(t.Context()))
			assert.Equal(t, "in force", s.Table().Len(), 9)
			assert.Equal(t, "the revoked one blocks", s.Table().BlocksClient(newest.Client, ""), false)
			assert.Equal(t, "the digest", s.Table().Digest("text"), stores[0].Table().Digest("text"))
		}
	})
}

func TestPastTheMostControlsANewOneIsRefused(t *testing.T) {
	s := open(t, database.Options{}, "")
	first := assert.Must(s.Add(t.Context(), controlstore.Once{}, block("first")))
	for i := range controls.Max - 1 {
		s.Table().Apply(&controls.Control{ID: strconv.Itoa(i), Kind: "of a later release"}, time.Now())
	}
	if _, err := s.Add(t.Context(), controlstore.Once{}, block("more")); !errors.Is(err, controlstore.ErrFull) {
		t.Errorf("got %v", err)
	}
	assert.Must(s.Revoke(t.Context(), first.ID, "support"))
	assert.Must(s.Add(t.Context(), controlstore.Once{}, block("more")))
}

// The fixture ends in a line that a crash has torn.
func TestTheCopyOfFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	assert.NoError(t, os.WriteFile(filepath.Join(dir, controlstore.FileName), assert.Must(os.ReadFile("testdata/format1.jsonl")), 0o600))
	table := open(t, database.Options{URL: "postgres://127.0.0.1:1/never-asked"}, dir).Table()

	assert.Equal(t, "in force", table.Len(), 2)
	assert.Equal(t, "the range", table.BlocksAddress(netip.MustParseAddr("203.0.113.7")), true)
	assert.Equal(t, "the revoked block", table.BlocksClient("initech", ""), false)
	limits, _ := table.OfRule("api").Find("client:4:acme").Limits(nil, time.Now())
	assert.Equal(t, "the override", limits[0].String(), "600/m")
}
