package accesslog

import (
	"strings"
	"time"
)

// Positions in a line of an AWS Application Load Balancer. AWS only ever appends fields.
const (
	albTime      = 1
	albClient    = 3
	albStatus    = 8
	albRequest   = 12
	albUserAgent = 13
	albCreated   = 21
)

func looksLikeALB(line string) bool {
	switch kind, _, _ := strings.Cut(line, " "); kind {
	case "http", "https", "h2", "grpcs", "ws", "wss":
		return true
	}
	return false
}

func (p *parser) parseALB(line string, r *Record) error {
	var fields [albCreated + 1]string
	for i := range fields {
		fields[i], line, _ = nextField(line)
	}
	var ok bool
	if r.Time, ok = parseTime(fields[albTime]); !ok {
		return errNoTime
	}
	// An address that ends the line may have been cut short.
	if fields[albClient+1] == "" || !r.setAddr(withoutPort(fields[albClient])) && !r.setAddr(fields[albClient]) {
		return errNoAddress
	}
	if created, ok := parseTime(fields[albCreated]); ok && created <= r.Time && r.Time-created <= maxDuration.Microseconds() {
		r.Time, r.Duration = created, time.Duration(r.Time-created)*time.Microsecond
	}
	r.setStatus(fields[albStatus])
	p.setHeader(r, p.userAgent, fields[albUserAgent])
	if fields[albRequest] == "" {
		return nil
	}
	return r.setRequest(fields[albRequest])
}

// withoutPort drops the port that always follows the address here, even an IPv6 one without brackets.
func withoutPort(s string) string {
	if i := strings.LastIndexByte(s, ':'); i >= 0 {
		s = s[:i]
	}
	return strings.Trim(s, "[]")
}
