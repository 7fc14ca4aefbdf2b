package accesslog

import (
	"strconv"
	"strings"
	"time"
)

// maxDuration is the longest reply time that is believed.
const maxDuration = 24 * time.Hour

const commonLayout = "02/Jan/2006:15:04:05 -0700"

// Times from 1980 to 2200 are believed, in Unix seconds. The range is narrow
// enough for the size of a number to tell its unit.
const (
	earliest = 315532800
	latest   = 7258118400
)

// parseTime reads a time in Unix microseconds. One without a zone is in UTC.
func parseTime(s string) (int64, bool) {
	if len(s) < 19 || s[2] != '/' && s[4] != '-' {
		return parseEpoch(s)
	}
	layouts := []string{commonLayout, "02/Jan/2006:15:04:05 Z07:00", "02/Jan/2006:15:04:05"}
	if s[4] == '-' {
		layouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05 Z0700", "2006-01-02T15:04:05"}
		if s[10] == ' ' {
			s = s[:10] + "T" + s[11:]
		}
	}
	for _, layout := range layouts {
		if t, err := time.Parse(layout, s); err == nil {
			return t.UnixMicro(), t.Unix() >= earliest && t.Unix() < latest
		}
	}
	return 0, false
}

// parseEpoch reads seconds, milliseconds, microseconds or nanoseconds since 1970.
func parseEpoch(s string) (int64, bool) {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return 0, false
	}
	for perSecond := 1.0; perSecond <= 1e9; perSecond *= 1000 {
		if n >= earliest*perSecond && n < latest*perSecond {
			return int64(n*1e6/perSecond + 0.5), true
		}
	}
	return 0, false
}

// dateCache spares the parsing of a Common time that differs from the last one
// only in its minute and second, which is most of the work on most lines.
type dateCache struct {
	stamp string
	hour  int64
}

func (c *dateCache) parse(s string) (int64, bool) {
	const from, to = len("02/Jan/2006:15:"), len("02/Jan/2006:15:04:05")
	if len(s) != len(commonLayout) || s[2] != '/' || s[to] != ' ' || s[from+2] != ':' {
		return parseTime(s)
	}
	minute, second := sexagesimal(s[from:]), sexagesimal(s[from+3:])
	if minute < 0 || second < 0 {
		return 0, false
	}
	within := (minute*60 + second) * 1e6
	if c.stamp == "" || s[:from] != c.stamp[:from] || s[to:] != c.stamp[to:] {
		t, ok := parseTime(s)
		if !ok {
			return 0, false
		}
		c.stamp, c.hour = strings.Clone(s), t-within
	}
	return c.hour + within, true
}

// sexagesimal reads two digits from 00 to 59, or returns -1.
func sexagesimal(s string) int64 {
	tens, ones := s[0]-'0', s[1]-'0'
	if tens > 5 || ones > 9 {
		return -1
	}
	return int64(tens*10 + ones)
}
