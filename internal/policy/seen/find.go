package seen

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
)

// MaxFound is the most clients that one query returns.
const MaxFound = 100

// A Source answers a query with up to MaxFound clients, the most recent first.
type Source func(context.Context, Query) ([]Client, error)

// Find returns the clients that any instance has seen, the most recent first.
// With an error from the database, it still returns those of this instance.
func (t *Table) Find(ctx context.Context, q Query) ([]Client, error) {
	found := map[string]Client{}
	var err error
	if t.Saved != nil {
		var saved []Client
		saved, err = t.Saved(ctx, q)
		for _, c := range saved {
			// This instance may have seen it since, in another tenant or at another address.
			if here, ok := t.get(c.ID); ok {
				c = Merge(here, c)
			}
			found[c.ID] = c
		}
	}
	for _, c := range t.findHere(q) {
		if _, merged := found[c.ID]; !merged {
			found[c.ID] = c
		}
	}

	clients := slices.SortedFunc(maps.Values(found), newestFirst)
	clients = slices.DeleteFunc(clients, func(c Client) bool { return !q.selects(&c) })
	return clients[:min(len(clients), MaxFound)], err
}

func newestFirst(a, b Client) int {
	return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.ID, b.ID))
}

func (t *Table) get(id string) (Client, bool) {
	s := t.shardOf(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.clients[id]; e != nil {
		return e.snapshot(), true
	}
	return Client{}, false
}

func (t *Table) findHere(q Query) []Client {
	if q.Field != ByID {
		return t.scan(q.selects)
	}
	if c, ok := t.get(q.Text); ok {
		return []Client{c}
	}
	return nil
}

// scan returns the clients that keep selects. keep runs under a lock that requests need.
func (t *Table) scan(keep func(*Client) bool) []Client {
	var found []Client
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		for _, e := range s.clients {
			if keep(&e.Client) {
				found = append(found, e.snapshot())
			}
		}
		s.mu.Unlock()
	}
	return found
}

// FindKey returns a key of a rule that fits, and the client that this instance
// saw last among those that have one. The key is empty if there is none.
func (t *Table) FindKey(rule string, fits func(counted string) bool) (string, Client) {
	clients := t.scan(func(c *Client) bool {
		return slices.ContainsFunc(c.Keys, func(key Key) bool { return key.Rule == rule })
	})
	slices.SortFunc(clients, newestFirst)
	for _, c := range clients {
		for _, key := range c.Keys {
			if key.Rule == rule && fits(key.Counted) {
				return key.Counted, c
			}
		}
	}
	return "", Client{}
}

// Handle returns a name for a value that must not be shown. It is the same for
// as long as this process runs, and tells nothing of the value.
func (t *Table) Handle(value string) string {
	const length = 8
	mac := hmac.New(sha256.New, []byte(t.handleSalt))
	_, _ = mac.Write([]byte(value))
	return hex.EncodeToString(mac.Sum(nil)[:length])
}
