package admin

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/database/controlstore"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/controls"
)

const (
	defaultListed = 1000
	maxListed     = 10_000
)

// ControlList is the reply to GET /v1/controls.
type ControlList struct {
	Controls []ListedControl `json:"controls"`
	// Next is set where there are more. Send it back as "before".
	Next    int64 `json:"next,omitempty"`
	Shared  bool  `json:"shared"`
	Durable bool  `json:"durable"`
	// Current is false while the database cannot be read. The list is then the last known.
	Current bool `json:"current"`
}

// A ListedControl is a control and where it stands.
type ListedControl struct {
	controls.Control
	// State is "active", "idle", "ended" or "revoked". A reset is "done".
	State string `json:"state"`
	// Idle says why a control that has not ended has no effect.
	Idle string `json:"idle,omitempty"`
}

// A controlQuery is the parameters of GET /v1/controls.
type controlQuery struct {
	controlstore.Filter
	n       int
	history bool
}

func (h *handler) listControls(w http.ResponseWriter, r *http.Request) {
	query, refusal := parseControlQuery(r.URL.RawQuery)
	if refusal != nil {
		refusal.Write(w)
		return
	}
	// One more than is asked for tells whether there are more.
	var found []*controls.Control
	if query.history {
		var err error
		if found, err = h.Controls.History(r.Context(), query.Filter, query.n+1); err != nil {
			h.audit.Warn("cannot read the history of controls", "error", err)
			httpreply.WriteError(w, http.StatusServiceUnavailable, "DATABASE_UNAVAILABLE", "The database did not answer, so there is no history to give.")
			return
		}
	} else {
		found = h.Controls.InForce(query.Filter, query.n+1)
	}

	list := ControlList{Shared: h.Controls.Shared(), Durable: h.Controls.Durable(), Current: h.Controls.Current()}
	if len(found) > query.n {
		found = found[:query.n]
		list.Next = found[query.n-1].Sequence
	}
	list.Controls = h.listed(found)
	writeJSON(w, list)
}

// listed adds the state of each control under the policy in force.
func (h *handler) listed(found []*controls.Control) []ListedControl {
	g := h.Enforcer.Current()
	now := time.Now()
	rows := make([]ListedControl, len(found))
	for i, c := range found {
		row := ListedControl{Control: *c}
		switch {
		case c.Kind == controls.Reset:
			row.State = "done"
		case c.Revoked != 0:
			row.State = "revoked"
		case !c.InForce(now):
			row.State = "ended"
		case g.Idle(c) != "":
			row.State = "idle"
			row.Idle = g.Idle(c)
		default:
			row.State = "active"
		}
		rows[i] = row
	}
	return rows
}

func parseControlQuery(raw string) (controlQuery, *httpreply.Refusal) {
	query := controlQuery{n: defaultListed}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return query, httpreply.Invalidf("The query is malformed: %v.", err)
	}
	for name := range values {
		value := values.Get(name)
		switch name {
		case "kind":
			query.Kind = value
		case "rule":
			query.Rule = value
		case "client":
			query.Client = value
		case "tenant":
			query.Tenant = value
		case "address":
			query.Address = value
		case "all":
			if query.history, err = strconv.ParseBool(value); err != nil {
				return query, httpreply.Invalidf(`"all" must be true or false.`)
			}
		case "n":
			if query.n, err = strconv.Atoi(value); err != nil || query.n < 1 || query.n > maxListed {
				return query, httpreply.Invalidf(`"n" must be a whole number from 1 to %d.`, maxListed)
			}
		case "before":
			if query.Before, err = strconv.ParseInt(value, 10, 64); err != nil {
				return query, httpreply.Invalidf(`"before" must be the "next" of an earlier reply.`)
			}
		default:
			return query, httpreply.Invalidf("There is no parameter %.40q. Write kind, rule, client, tenant, address, all, n or before.", name)
		}
	}
	kinds := []controls.Kind{"", controls.Override, controls.Grant, controls.Block, controls.Reset}
	if !slices.Contains(kinds, controls.Kind(query.Kind)) {
		return query, httpreply.Invalidf(`"kind" must be override, grant, block or reset.`)
	}
	// A reset is never in force.
	query.history = query.history || controls.Kind(query.Kind) == controls.Reset
	return query, nil
}
