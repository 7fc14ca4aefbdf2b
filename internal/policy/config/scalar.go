package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/listenguard"
	"github.com/sluice/sluice/internal/policy/match"
)

// Path names a file. The loader has resolved it against the policy's directory.
type Path string

// Address is a host and port to listen on.
type Address string

// UnmarshalText reads host:port, or a bare port, which is on loopback.
func (a *Address) UnmarshalText(text []byte) error {
	address := string(text)
	if !strings.Contains(address, ":") {
		address = "127.0.0.1:" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || strings.ContainsAny(host, "/ @") {
		return fmt.Errorf("%q is not an address to listen on; write host:port, such as 127.0.0.1:8080", text)
	}
	*a = Address(address)
	return nil
}

// IsLoopback reports whether only this machine can reach the address.
func (a Address) IsLoopback() bool { return listenguard.Loopback(string(a)) }

// HeaderName is the name of an HTTP header, in canonical form.
type HeaderName string

// UnmarshalText reads a name in any case.
func (h *HeaderName) UnmarshalText(text []byte) error {
	if !httpguts.ValidHeaderFieldName(string(text)) {
		return fmt.Errorf("%q is not a header name; write letters, digits and hyphens, such as X-API-Key", text)
	}
	if strings.EqualFold(string(text), "Host") {
		return errors.New("the host is not among a request's headers; write hosts in a match, or host as a key")
	}
	*h = HeaderName(http.CanonicalHeaderKey(string(text)))
	return nil
}

// Method is an HTTP method, in upper case.
type Method string

// UnmarshalText reads a method in any case.
func (m *Method) UnmarshalText(text []byte) error {
	if !httpguts.ValidHeaderFieldName(string(text)) || strings.ContainsAny(string(text), "*|") {
		return fmt.Errorf("%q is not an HTTP method; write a list such as [GET, POST], or leave methods out for all", text)
	}
	*m = Method(strings.ToUpper(string(text)))
	return nil
}

// PathPattern is a path as it was typed, which package match accepts.
type PathPattern string

// UnmarshalText checks the form of a pattern.
func (p *PathPattern) UnmarshalText(text []byte) error {
	if strings.Contains(string(text), "://") {
		return errors.New("a path cannot be a whole URL; write only the path, and put the host under hosts")
	}
	if strings.Contains(strings.ReplaceAll(string(text), " ", ""), ",/") || strings.Contains(string(text), " /") {
		return fmt.Errorf("%q looks like several paths; write a list, such as [/a, /b]", text)
	}
	*p = PathPattern(text)
	_, err := match.CheckPath(string(text))
	return err
}

// HostPattern is a host in lower case, without port or final dot, where * stands for any text.
type HostPattern string

// UnmarshalText reads a host in any case.
func (h *HostPattern) UnmarshalText(text []byte) error {
	if !httpguts.ValidHostHeader(string(text)) || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a host; write a name such as api.example.com or *.example.com", text)
	}
	*h = HostPattern(match.Host(string(text)))
	return nil
}

// StatusRange is the HTTP statuses From to To, both included.
type StatusRange struct{ From, To int }

func (s StatusRange) String() string {
	if s.From == s.To {
		return strconv.Itoa(s.From)
	}
	return strconv.Itoa(s.From/100) + "xx"
}

// UnmarshalText reads a status such as 401, or a class such as 4xx.
func (s *StatusRange) UnmarshalText(text []byte) error {
	digits, isClass := strings.CutSuffix(strings.ToLower(string(text)), "xx")
	n, err := strconv.Atoi(digits)
	*s = StatusRange{n, n}
	if isClass {
		*s = StatusRange{n * 100, n*100 + 99}
	}
	if err != nil || len(text) != 3 || s.From < 100 || s.To > 599 {
		return fmt.Errorf("%q is not an HTTP status; write one such as 401, or a class such as 4xx", text)
	}
	return nil
}

// Size is a number of bytes.
type Size int64

// UnmarshalText reads a size such as 65536, 64KiB or 1.5 GB.
func (s *Size) UnmarshalText(text []byte) error {
	number := strings.TrimRightFunc(string(text), unicode.IsLetter)
	unit := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
	}[strings.ToLower(string(text[len(number):]))]
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || unit == 0 || n < 0 || n*unit >= math.MaxInt64 {
		return fmt.Errorf("%q is not a size; write one such as 512KiB, 64MiB or 1GB", text)
	}
	*s = Size(n * unit)
	return nil
}
