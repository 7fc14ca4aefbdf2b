package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"runtime"
	"sync/atomic"

	"go.yaml.in/yaml/v4"
	"golang.org/x/sync/errgroup"
)

const (
	maxClients      = 1_000_000
	maxClientsBytes = 256 << 20
	// maxBreaks bounds the lines and commas of a clients file, and so the parser's memory, before it is parsed.
	maxBreaks = 16 * maxClients
	// MaxAPIKey is the most bytes in an API key.
	MaxAPIKey = 1024
)

// listing is a listed key, and where it was written.
type listing struct {
	digest  Digest
	account *Account
	at      Position
}

func (c *Client) check(d *decoder, n *yaml.Node) {
	account := c.Account
	d.checkName(n, "id", c.ID)
	d.checkName(n, "plan", c.Plan)
	d.checkName(n, "tenant", c.Tenant)
	d.checkName(n, "user", c.User)
	entry := listing{account: &account, at: d.position(n)}
	key, digest := c.APIKey.Reveal(), c.APIKeySHA256.Reveal()
	switch {
	case key != "" && digest != "":
		d.errorf(n, "a client has both api_key and api_key_sha256; keep one")
	case len(key) > MaxAPIKey || !isPrintable(key):
		d.errorf(d.at(n, "api_key"), "api_key must be one line of at most %d bytes", MaxAPIKey)
	case key != "":
		entry.digest = sha256.Sum256([]byte(key))
		d.listed = append(d.listed, entry)
	case digest != "":
		sum, err := hex.DecodeString(digest)
		if err != nil || len(sum) != sha256.Size {
			d.errorf(d.at(n, "api_key_sha256"), "api_key_sha256 must be 64 hexadecimal digits; write what printf %%s KEY | sha256sum prints")
			return
		}
		entry.digest = Digest(sum)
		d.listed = append(d.listed, entry)
	case !d.has(n, "api_key") && !d.has(n, "api_key_sha256"):
		d.errorf(n, "a client needs \"api_key\" or \"api_key_sha256\"")
	}
}

// index fills Listed from the inline entries and the file.
func (c *Clients) index(d *decoder, n *yaml.Node) {
	if c.File != "" {
		if data, err := d.readFile(string(c.File), maxClientsBytes); err != nil {
			d.errorf(d.at(n, "file"), "cannot read the clients file: %v", err)
		} else if !d.clientsFile(string(c.File), data) {
			d.errorf(d.at(n, "file"), "the clients file is past the limit of %d entries; use clients.lookup for more", maxClients)
		}
	}
	c.Listed = make(map[Digest]*Account, len(d.listed))
	var firstAt map[*Account]Position // built only if a key is repeated
	for _, entry := range d.listed {
		first := c.Listed[entry.digest]
		if first == nil {
			c.Listed[entry.digest] = entry.account
			continue
		}
		if firstAt == nil {
			firstAt = make(map[*Account]Position, len(d.listed))
			for _, other := range d.listed {
				firstAt[other.account] = other.at
			}
		}
		d.report(entry.at, "duplicate API key: client %q has the key of client %q at %s; give each entry its own", entry.account.ID, first.ID, firstAt[first])
	}
}

// clientsFile adds a file's entries to d.listed, and reports whether it is within the limits. The parser's tree is
// twenty times the size of its text, so a long list is read in batches, side by side.
func (d *decoder) clientsFile(name string, data []byte) bool {
	if bytes.Count(data, []byte("\n"))+bytes.Count(data, []byte(",")) > maxBreaks {
		return false
	}
	batches, entries := splitList(data)
	if entries > maxClients {
		return false
	}
	var (
		group    errgroup.Group
		mistakes atomic.Int64
		parts    []*decoder
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, batch := range batches {
		if mistakes.Load() > maxProblems {
			break
		}
		part := &decoder{Options: d.Options, file: name, offset: batch.offset}
		parts = append(parts, part)
		group.Go(func() error {
			part.clientEntries(batch.text)
			mistakes.Add(int64(len(part.problems)))
			return nil
		})
	}
	_ = group.Wait() // mistakes are in the parts
	inline := len(d.listed)
	for _, part := range parts {
		d.listed = append(d.listed, part.listed...)
		for _, p := range part.problems {
			d.report(p.At, "%s", p.Message)
		}
	}
	return len(d.listed)-inline <= maxClients
}

// clientEntries reads a list of clients, which may stand under clients or list as it would in a policy.
func (d *decoder) clientEntries(text []byte) {
	root := d.parse(text)
	if root == nil {
		return
	}
	for _, key := range []string{"clients", "list"} {
		if list := d.child(root, key); list != nil && len(root.Content) == 2 {
			root = list
		}
	}
	for _, item := range items(root) {
		d.into(item, new(Client), "a client")
	}
}
