package accesslog

import (
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/clientip"
)

// parseCombined reads the Common format and whatever of Combined follows it:
//
//	address ident user [time] "request" status size "referer" "user agent" "forwarded for"
func (p *parser) parseCombined(line string, r *Record) error {
	who, stamp, rest, ok := cutStamp(line)
	if !ok {
		return errUnknownFormat
	}
	if r.Time, ok = p.dates.parse(stamp); !ok {
		return errNoTime
	}
	if !p.readPeer(who, r) {
		return errNoAddress
	}
	request, rest, ok := nextField(rest)
	if !ok {
		return nil
	}
	if err := r.setRequest(request); err != nil {
		return err
	}
	status, rest, _ := nextField(rest)
	r.setStatus(status)
	if len(p.headers) == 0 {
		return nil
	}
	_, rest, _ = nextField(rest)
	referer, rest, _ := nextField(rest)
	p.setHeader(r, p.referer, referer)
	agent, rest, _ := nextField(rest)
	p.setHeader(r, p.userAgent, agent)
	// The format that nginx ships with adds this header; other servers add other things.
	if p.forwardedFor >= 0 {
		extra, _, _ := nextField(rest)
		last := extra[strings.LastIndexAny(extra, ", ")+1:]
		if _, err := clientip.ParseAddr(last); err == nil {
			p.setHeader(r, p.forwardedFor, extra)
		}
	}
	return nil
}

// cutStamp splits a line around its bracketed time. An IPv6 address, a user
// name or a syslog prefix may hold brackets before it.
func cutStamp(line string) (before, stamp, after string, ok bool) {
	for from := 0; ; {
		end := strings.IndexByte(line[from:], ']')
		if end < 0 {
			return "", "", "", false
		}
		end += from
		if open := strings.LastIndexByte(line[from:end], '['); open >= 0 {
			open += from
			if stamp = line[open+1 : end]; open > 0 && len(stamp) >= 19 && (stamp[2] == '/' || stamp[4] == '-') {
				return line[:open], stamp, line[end+1:], true
			}
		}
		from = end + 1
	}
}

// readPeer finds the client in what precedes the time: the first address, which
// may follow a virtual host or a log collector's prefix, or else a host name.
func (p *parser) readPeer(who string, r *Record) bool {
	for rest, previous := who, ""; rest != ""; {
		var word string
		word, rest, _ = nextField(rest)
		if r.setAddr(word) {
			if strings.Contains(previous, ".") {
				r.Host = previous
			}
			p.readUser(rest, r)
			return true
		}
		previous = word
	}
	words := strings.Fields(who)
	if len(words) != 3 {
		return false
	}
	p.readUser(words[1]+" "+words[2], r)
	return r.setName(words[0])
}

func (p *parser) readUser(identAndUser string, r *Record) {
	if !p.userIsClient {
		return
	}
	_, user, _ := nextField(identAndUser)
	if user = strings.Trim(user, " \t\""); !absent(user) {
		r.Client = user
	}
}

// nextField takes a word or a quoted string off the front of s. It is not ok
// when s has ended, or ends inside the quotes.
func nextField(s string) (field, rest string, ok bool) {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	if s == "" || s[0] != '"' {
		end := 0
		for end < len(s) && s[end] != ' ' && s[end] != '\t' {
			end++
		}
		return s[:end], s[end:], end > 0
	}
	s = s[1:]
	end := strings.IndexByte(s, '"')
	if end < 0 {
		return "", "", false
	}
	if strings.IndexByte(s[:end], '\\') < 0 {
		return s[:end], s[end+1:], true
	}
	return unescape(s)
}

// unescape reads up to the closing quote, undoing Apache's \" and nginx's \x22.
func unescape(s string) (field, rest string, ok bool) {
	var text []byte
	for s != "" && s[0] != '"' {
		c, width := s[0], 1
		if c == '\\' {
			if value, multibyte, tail, err := strconv.UnquoteChar(s, '"'); err == nil && !multibyte {
				c, width = byte(value), len(s)-len(tail)
			}
		}
		text, s = append(text, c), s[width:]
	}
	if s == "" {
		return "", "", false
	}
	return string(text), s[1:], true
}
