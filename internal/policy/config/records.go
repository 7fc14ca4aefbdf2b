package config

import (
	"net/url"
	"reflect"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// Records says how long usage and refusals are kept.
type Records struct {
	Timezone     ZoneName      `key:"timezone" default:"UTC" doc:"Where a report's days, months and billing periods begin, such as Europe/Paris."`
	Keep         time.Duration `key:"keep" default:"400d" min:"1d" doc:"How long usage is kept, by the day."`
	KeepHours    time.Duration `key:"keep_hours" default:"35d" doc:"How long usage is also kept by the hour."`
	KeepRefusals time.Duration `key:"keep_refusals" default:"30d" min:"1m" doc:"How long refusals are kept."`

	// Off is set by "records: false".
	Off bool
}

func (r *Records) decode(d *decoder, n *yaml.Node, key string) {
	section := reflect.ValueOf(r).Elem()
	if n.Kind != yaml.ScalarNode {
		d.section(n, section, key)
		return
	}
	d.defaults(section)
	on := true
	d.into(n, &on, key)
	r.Off = !on
}

// A ZoneName is the name of a time zone that exists. Unlike two Locations, two
// names are equal whenever they were loaded.
type ZoneName string

// UnmarshalText reads a name such as Europe/Paris.
func (z *ZoneName) UnmarshalText(text []byte) error {
	*z = ZoneName(text)
	return parseText(reflect.ValueOf(new(*time.Location)).Elem(), string(text))
}

// HasDatabase reports whether serve has a database: PostgreSQL, or SQLite in the data directory.
func (p *Policy) HasDatabase() bool { return p.Database.IsSet() || p.DataDir != "" }

// KeepsRecords reports whether serve records usage and refusals.
func (p *Policy) KeepsRecords() bool { return p.HasDatabase() && !p.Records.Off }

func (p *Policy) checkDatabase(d *decoder, n *yaml.Node) {
	if p.Database.IsSet() {
		if problem := databaseURLProblem(p.Database.Reveal()); problem != "" {
			d.errorf(d.at(n, "database"), "database: %s", problem)
		}
	}
	asksForRecords := d.has(n, "records") && !p.Records.Off
	switch {
	case d.NoDatabase && p.Database.IsSet():
		d.warnf(d.at(n, "database"), "only sluice serve uses database; this program keeps no records")
	case d.NoDatabase && asksForRecords:
		d.warnf(d.at(n, "records"), "only sluice serve keeps records, since they need a database; this program keeps none")
	case asksForRecords && !p.HasDatabase():
		d.warnf(d.at(n, "records"), "no records are kept without a database; set data_dir or database, or serve with --data DIR")
	}
}

// databaseURLProblem quotes nothing of the URL, which may hold a password.
func databaseURLProblem(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return "not a PostgreSQL URL; write one such as postgres://sluice:PASSWORD@localhost:5432/sluice, or for SQLite leave it out and set data_dir"
	}
	u, err := url.Parse(text)
	// A password with / ? or # ends the host early, and would be shown as a host or a database.
	passwordLeaks := err == nil && (strings.Contains(u.EscapedPath(), "@") || strings.Contains(rest, "#") ||
		u.User == nil && u.Port() != "" && u.Path == "" && strings.Contains(u.RawQuery, "@"))
	if err != nil || passwordLeaks {
		return "the URL is malformed; check its port, and in a password write / ? # % and a space as %2F %3F %23 %25 and %20"
	}
	return ""
}
