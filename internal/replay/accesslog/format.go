package accesslog

import (
	"fmt"
	"slices"
	"strings"
)

// Format names a layout of log lines.
type Format string

// Auto recognises each line by itself, so one file may mix formats.
const (
	Auto     Format = ""
	Combined Format = "combined"
	JSON     Format = "json"
	ALB      Format = "alb"
)

// Supported lists the formats for people.
const Supported = "Common and Combined logs, JSON lines from nginx, Caddy and Traefik, and AWS ALB logs"

// ParseFormat reads the name of a format, or of a program that writes JSON lines.
func ParseFormat(name string) (Format, error) {
	switch strings.ToLower(name) {
	case "", "auto":
		return Auto, nil
	case "common", "combined":
		return Combined, nil
	case "json", "nginx", "caddy", "traefik":
		return JSON, nil
	case "alb":
		return ALB, nil
	}
	return Auto, fmt.Errorf("unknown log format %q; write auto, common, combined, json, nginx, caddy, traefik or alb", name)
}

// parser turns lines into records. It is not safe for concurrent use.
type parser struct {
	format      Format
	needRequest bool
	headers     []string
	// userIsClient takes the Common format's user name as the client's id.
	userIsClient bool
	// Positions in headers of those that text formats log, or -1.
	referer, userAgent, forwardedFor int

	json  jsonLayout
	dates dateCache
}

func newParser(o Options) *parser {
	position := func(name string) int {
		return slices.IndexFunc(o.Headers, func(h string) bool { return strings.EqualFold(h, name) })
	}
	return &parser{
		format:       o.Format,
		needRequest:  o.NeedRequest,
		headers:      o.Headers,
		userIsClient: o.Fields["client"] == "remote_user",
		referer:      position("Referer"),
		userAgent:    position("User-Agent"),
		forwardedFor: position("X-Forwarded-For"),
		json:         newJSONLayout(o.Fields, o.Headers),
	}
}

// parse fills r from a line that is not blank.
func (p *parser) parse(line string, r *Record) error {
	*r = Record{Duration: -1}
	var err error
	switch {
	case p.format == JSON, p.format == Auto && line[0] == '{':
		err = p.parseJSON(line, r)
	case p.format == ALB, p.format == Auto && looksLikeALB(line):
		err = p.parseALB(line, r)
	default:
		err = p.parseCombined(line, r)
	}
	if err != nil {
		return err
	}
	if r.Target == "" {
		if p.needRequest {
			return errNoRequest
		}
		r.Target = "/"
	}
	if r.Method == "" {
		r.Method = "GET"
	}
	r.detach()
	return nil
}

func (p *parser) setHeader(r *Record, position int, value string) {
	if position < 0 || absent(value) {
		return
	}
	if r.Headers == nil {
		r.Headers = make([]string, len(p.headers))
	}
	r.Headers[position] = value
}
