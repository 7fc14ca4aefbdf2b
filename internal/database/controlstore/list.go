package controlstore

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/policy/controls"
)

// A Filter selects controls. An empty field selects all.
type Filter struct {
	Kind, Rule, Client, Tenant, Address string
	// Before selects those with a lower Sequence, to go on with a list.
	Before int64
}

func (f Filter) selects(c *controls.Control) bool {
	fits := func(wanted, value string) bool { return wanted == "" || wanted == value }
	older := f.Before == 0 || c.Sequence < f.Before
	return older && fits(f.Kind, string(c.Kind)) && fits(f.Rule, c.Rule) &&
		fits(f.Client, c.Client) && fits(f.Tenant, c.Tenant) && fits(f.Address, c.Address)
}

// InForce returns the newest n controls that are in force on this instance. It
// does not ask the database.
func (s *Store) InForce(filter Filter, n int) []*controls.Control {
	found := s.table.InForce(time.Now(), filter.selects)
	return found[:min(len(found), n)]
}

// History returns the newest n controls and resets, also those that have ended.
func (s *Store) History(ctx context.Context, filter Filter, n int) (found []*controls.Control, err error) {
	clause := "WHERE true"
	var args []any
	require := func(condition string, value any) {
		args = append(args, value)
		clause += fmt.Sprintf(" AND %s $%d", condition, len(args))
	}
	for column, wanted := range map[string]string{
		"kind": filter.Kind, "rule": filter.Rule, "client": filter.Client, "tenant": filter.Tenant, "address": filter.Address,
	} {
		if wanted != "" {
			require(column+" =", database.Text(wanted))
		}
	}
	if filter.Before != 0 {
		require("sequence <", filter.Before)
	}
	clause += fmt.Sprintf(" ORDER BY sequence DESC LIMIT %d", n)

	// Ending a query early can cost its connection, and with it a database in memory.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	err = s.db.Read(ctx, func(tx *database.Tx) (err error) {
		found, err = selectControls(ctx, tx, clause, args...)
		return err
	})
	return found, err
}
