package records

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// conditions builds a WHERE clause. Values travel only as arguments.
type conditions struct {
	terms []string
	args  []any
}

// add takes a term in which %s stands for the value.
func (c *conditions) add(term string, value any) {
	c.args = append(c.args, value)
	c.terms = append(c.terms, fmt.Sprintf(term, "$"+strconv.Itoa(len(c.args))))
}

// addFilter requires a column to have a value, if one is given.
func (c *conditions) addFilter(column string, value *string) {
	if value != nil {
		c.add(column+" = %s", storable(*value))
	}
}

func (c *conditions) String() string { return strings.Join(c.terms, " AND ") }

// These return one assignment of an ON CONFLICT clause, whose table has the alias "kept".

func keepLarger(column string) string {
	return fmt.Sprintf("%[1]s = CASE WHEN excluded.%[1]s > kept.%[1]s THEN excluded.%[1]s ELSE kept.%[1]s END", column)
}

func keepSmaller(column string) string {
	return fmt.Sprintf("%[1]s = CASE WHEN excluded.%[1]s < kept.%[1]s THEN excluded.%[1]s ELSE kept.%[1]s END", column)
}

// keepSum stops at the largest number. An overflow would fail every batch from then on.
func keepSum(column string) string {
	return fmt.Sprintf("%[1]s = CASE WHEN excluded.%[1]s > %[2]d - kept.%[1]s THEN %[2]d ELSE kept.%[1]s + excluded.%[1]s END",
		column, int64(math.MaxInt64))
}
