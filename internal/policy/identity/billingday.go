package identity

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/policy/config"
)

// unreadableDay stands for a billing day that a source gave and that is not one.
// It never leaves this package.
const unreadableDay config.BillingDay = -1

// readBillingDay takes empty text and 0 for none.
func readBillingDay(text string) config.BillingDay {
	text = strings.TrimSpace(text)
	var day config.BillingDay
	if text != "" && text != "0" && day.UnmarshalText([]byte(text)) != nil {
		return unreadableDay
	}
	return day
}

// A dayChecker drops billing days that are not days. The client is still served:
// a slip in the application's billing data should not lock a customer out.
type dayChecker struct {
	log      *slog.Logger
	loggedAt atomic.Int64 // in Unix seconds
}

// check leaves the client with a day from 0 to 31, and logs a change once a minute.
func (c *dayChecker) check(client *Client) {
	if client.BillingDay >= 0 && client.BillingDay <= algorithm.MaxBillingDay {
		return
	}
	client.BillingDay = 0

	now := time.Now().Unix()
	last := c.loggedAt.Load()
	if now-last >= int64(quietFor.Seconds()) && c.loggedAt.CompareAndSwap(last, now) {
		c.log.Warn("a client's billing day is not a number from 1 to 31, so the 1st is used", "client", client.ID, "source", client.Source)
	}
}
