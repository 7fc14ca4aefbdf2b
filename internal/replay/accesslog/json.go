package accesslog

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// The slots that a JSON line fills. One for each wanted header follows them.
const (
	slotTime = iota
	slotAddress
	slotMethod
	slotPath
	slotQuery
	slotRequest
	slotHost
	slotStatus
	slotDuration
	slotClient
	slotHeaders
)

// jsonKeys gives each slot's name, then the keys under which nginx (by the names of
// its variables), Caddy, Traefik and common hand-written formats log it, best first.
func jsonKeys() [slotHeaders][]string {
	return [...][]string{
		slotTime:     {"time", "StartUTC", "StartLocal", "msec", "ts", "time_iso8601", "time_local", "timestamp", "@timestamp", "time"},
		slotAddress:  {"address", "request.client_ip", "request.remote_ip", "request.remote_addr", "ClientHost", "ClientAddr", "remote_addr", "client_ip", "remote_ip", "ip"},
		slotMethod:   {"method", "request.method", "RequestMethod", "request_method", "method"},
		slotPath:     {"path", "request.uri", "RequestPath", "request_uri", "uri", "path", "url"},
		slotQuery:    {"query", "args", "query_string"},
		slotRequest:  {"request", "request"},
		slotHost:     {"host", "request.host", "RequestHost", "host", "http_host", "server_name"},
		slotStatus:   {"status", "DownstreamStatus", "status"},
		slotDuration: {"duration", "Duration", "request_time", "duration"},
		slotClient:   {"client"},
	}
}

// ParseFields reads pairs such as "time=meta.when" into Options.Fields.
func ParseFields(pairs []string) (map[string]string, error) {
	var names []string
	for _, keys := range jsonKeys() {
		names = append(names, keys[0])
	}
	fields := map[string]string{}
	for _, pair := range pairs {
		name, key, _ := strings.Cut(pair, "=")
		name, key = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(key)
		if name == "ip" {
			name = "address"
		}
		if key == "" || !slices.Contains(names, name) && !strings.HasPrefix(name, "header:") {
			return nil, fmt.Errorf("cannot read the field %q; write NAME=KEY, where NAME is %s or header:NAME", pair, strings.Join(names, ", "))
		}
		fields[name] = key
	}
	return fields, nil
}

// jsonLayout picks the wanted values out of a line in one pass.
type jsonLayout struct {
	uses    map[string][]keyUse // by dotted key
	parents map[string]bool     // objects that hold a wanted key
	found   []foundValue        // by slot, for the current line
}

type keyUse struct{ slot, rank int }

type foundValue struct {
	text, key string
	rank      int
}

func newJSONLayout(fields map[string]string, headers []string) jsonLayout {
	builtIn := jsonKeys()
	slots := builtIn[:]
	for _, h := range headers {
		lower := strings.ToLower(h)
		slots = append(slots, []string{"header:" + lower, "request.headers." + h, "request_" + h, "http_" + strings.ReplaceAll(lower, "-", "_")})
	}
	l := jsonLayout{uses: map[string][]keyUse{}, parents: map[string]bool{}, found: make([]foundValue, len(slots))}
	for slot, names := range slots {
		keys := names[1:]
		if key, ok := fields[names[0]]; ok {
			keys = []string{key}
		}
		for rank, key := range keys {
			l.uses[key] = append(l.uses[key], keyUse{slot, rank})
			for i, c := range key {
				if c == '.' {
					l.parents[key[:i]] = true
				}
			}
		}
	}
	return l
}

func (l *jsonLayout) collect(prefix string, object gjson.Result) {
	object.ForEach(func(name, value gjson.Result) bool {
		key := prefix + name.Str
		if value.IsObject() {
			if l.parents[key] {
				l.collect(key+".", value)
			}
			return true
		}
		// A value that ends the line may have been cut short.
		if value.Index+len(value.Raw) >= object.Index+len(object.Raw) {
			return false
		}
		for _, use := range l.uses[key] {
			if text, best := valueText(value), &l.found[use.slot]; !absent(text) && (best.text == "" || use.rank < best.rank) {
				*best = foundValue{text, key, use.rank}
			}
		}
		return true
	})
}

// valueText joins an array as HTTP joins the values of a repeated header.
func valueText(value gjson.Result) string {
	if !value.IsArray() {
		return value.String()
	}
	var parts []string
	for _, part := range value.Array() {
		parts = append(parts, part.String())
	}
	return strings.Join(parts, ", ")
}

func (p *parser) parseJSON(line string, r *Record) error {
	start := strings.IndexByte(line, '{')
	if start < 0 {
		return errUnknownFormat
	}
	found := p.json.found
	clear(found)
	p.json.collect("", gjson.Parse(line[start:]))

	var ok bool
	if r.Time, ok = parseTime(found[slotTime].text); !ok {
		return fmt.Errorf("%w (--field time=KEY names it)", errNoTime)
	}
	if !r.setAddr(found[slotAddress].text) {
		return fmt.Errorf("%w (--field address=KEY names it)", errNoAddress)
	}
	r.setDuration(found[slotDuration], found[slotTime].key)
	r.setStatus(found[slotStatus].text)
	r.Host, r.Client, r.Method = found[slotHost].text, found[slotClient].text, found[slotMethod].text
	for i, header := range found[slotHeaders:] {
		p.setHeader(r, i, header.text)
	}
	// The request line is what the client sent; nginx's $uri is what rewrites made of it.
	if request := found[slotRequest].text; strings.Contains(request, " ") {
		return r.setRequest(request)
	}
	target := found[slotPath].text
	if target == "" && strings.HasPrefix(found[slotRequest].text, "/") {
		target = found[slotRequest].text
	}
	if query := found[slotQuery].text; target != "" && query != "" && !strings.Contains(target, "?") {
		target += "?" + query
	}
	r.setTarget(target)
	return nil
}

// setDuration also moves Time back to the arrival. Traefik logs the start, and
// nanoseconds; the others log the end, and seconds.
func (r *Record) setDuration(duration foundValue, timeKey string) {
	n, err := strconv.ParseFloat(duration.text, 64)
	if duration.key != "Duration" {
		n *= float64(time.Second)
	}
	if believed := err == nil && n >= 0 && n <= float64(maxDuration); !believed {
		return
	}
	r.Duration = time.Duration(n).Round(time.Microsecond)
	switch {
	case strings.HasPrefix(timeKey, "Start"):
	case r.Time%1e6 == 0:
		// A time in whole seconds must not seem to gain precision.
		r.Time -= r.Duration.Truncate(time.Second).Microseconds()
	default:
		r.Time -= r.Duration.Microseconds()
	}
}
