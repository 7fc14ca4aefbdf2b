package algorithm

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

const (
	maxRateText  = 100
	periodAdvice = "write the period as s, m, h, d or month, or with a number, such as 10s"
)

var (
	// A count with its multiplier, what is counted, a separator, and the period.
	ratePattern = regexp.MustCompile(`^([0-9][0-9_,.' ]*?)\s*([kKM]?)\s*` +
		`((?i:requests?|reqs?|r|calls?|hits?|tokens?)?)\s*(?:/|\b(?i:per|every|an?)\s)\s*(.+)$`)
	shortPattern  = regexp.MustCompile(`(?i)\s*[rq]p([smhd])$`)
	periodPattern = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)?\s*([A-Za-z]+)\.?\s*`)
	// Groups of three after a comma or a point are thousands in one country and
	// a fraction in the next.
	groupedPattern = regexp.MustCompile(`^[1-9][0-9]{0,2}([,.][0-9]{3})+$`)
	countPattern   = regexp.MustCompile(`^[0-9]+([_' ][0-9]{3}|_[0-9]+)*(\.[0-9]+)?$`)
)

// ParseRate reads a rate as people type it: "100/m", "5/10s", "100 per minute",
// "10r/s", "10k/d", "1000/month".
func ParseRate(text string) (Spec, error) {
	spec, err := parseRate(text)
	if err == nil {
		err = spec.checkRate()
	}
	if err != nil {
		return Spec{}, fmt.Errorf("invalid rate %.60q: %w", text, err)
	}
	return spec, nil
}

func parseRate(text string) (Spec, error) {
	match := matchRate(text)
	if match == nil {
		return Spec{}, errors.New("write a count and a period, such as 100/m, 10/s or 5/10s")
	}
	digits, multiplier, counted, period := match[1], match[2], match[3], match[4]

	var spec Spec
	if strings.HasPrefix(strings.ToLower(counted), "token") {
		spec.Unit = Tokens
	}
	var err error
	spec.N, err = parseCount(strings.TrimSpace(digits), multiplier)
	if err != nil {
		return Spec{}, err
	}
	spec.Period, spec.Calendar, err = parsePeriod(period)
	return spec, err
}

// matchRate returns the groups of ratePattern, or nil. It reads "rpm" as "/m".
func matchRate(text string) []string {
	if len(text) > maxRateText {
		return nil
	}
	text = strings.Join(strings.Fields(text), " ")
	text = shortPattern.ReplaceAllStringFunc(text, func(short string) string {
		return "/" + strings.ToLower(short[len(short)-1:])
	})
	return ratePattern.FindStringSubmatch(text)
}

func parseCount(digits, multiplier string) (int64, error) {
	ungroup := strings.NewReplacer("_", "", "'", "", " ", "")
	if groupedPattern.MatchString(digits) {
		plain := strings.NewReplacer(",", "", ".", "").Replace(digits)
		return 0, fmt.Errorf("%s could be thousands or a fraction: write %s%s", digits, plain, multiplier)
	}
	if !countPattern.MatchString(digits) {
		return 0, errors.New("write the count as a whole number, such as 1000, 10_000 or 10k")
	}
	n, _ := new(big.Rat).SetString(ungroup.Replace(digits))
	factors := map[string]int64{"": 1, "k": 1e3, "K": 1e3, "M": 1e6}
	n.Mul(n, big.NewRat(factors[multiplier], 1))
	switch {
	case !n.IsInt():
		return 0, errors.New("the count must be whole: lengthen the period, as in 1/2s for 0.5/s")
	case !n.Num().IsInt64():
		return MaxN + 1, nil
	}
	return n.Num().Int64(), nil
}

// parsePeriod reads one or more numbers with units, as in "m", "15 min" or "1h30m".
func parsePeriod(text string) (time.Duration, Calendar, error) {
	total := new(big.Rat)
	for rest := text; rest != ""; {
		match := periodPattern.FindStringSubmatch(rest)
		if match == nil {
			return 0, 0, errors.New(periodAdvice)
		}
		term, number, unit := match[0], match[1], match[2]
		rest = rest[len(term):]
		onlyTerm := term == text
		if number == "" && !onlyTerm {
			return 0, 0, errors.New(periodAdvice)
		}
		count := big.NewRat(1, 1)
		if number != "" {
			count.SetString(number)
		}
		length, calendar, err := periodUnit(unit)
		switch {
		case err != nil:
			return 0, 0, err
		case calendar == Month && (!onlyTerm || count.Cmp(big.NewRat(1, 1)) != 0):
			return 0, 0, errors.New("a calendar period is one month: write month, or a number of days such as 90d")
		case calendar == Month:
			return 0, Month, nil
		}
		total.Add(total, count.Mul(count, big.NewRat(int64(length), 1)))
	}
	if !total.IsInt() || !total.Num().IsInt64() {
		return 0, 0, errors.New("the period must be from 1 ms to 366 days")
	}
	return time.Duration(total.Num().Int64()), NoCalendar, nil
}

func periodUnit(name string) (time.Duration, Calendar, error) {
	if name == "M" {
		return 0, 0, errors.New("a capital M could be a minute or a month: write m or month")
	}
	switch strings.ToLower(name) {
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond, NoCalendar, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, NoCalendar, nil
	case "m", "mn", "min", "mins", "minute", "minutes":
		return time.Minute, NoCalendar, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, NoCalendar, nil
	case "d", "day", "days":
		return day, NoCalendar, nil
	case "w", "wk", "week", "weeks":
		return 7 * day, NoCalendar, nil
	case "mo", "mon", "month", "months":
		return 0, Month, nil
	case "y", "yr", "year", "years":
		return 0, 0, errors.New("years differ in length: write 365d")
	}
	return 0, 0, fmt.Errorf("unknown period %q: write ms, s, m, h, d, w or month", name)
}
