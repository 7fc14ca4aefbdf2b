package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/match"
)

// maxPart is the longest value that a key holds as it is. A longer one is
// replaced by its digest, so that callers do not choose the size of a key.
const maxPart = 256

// appendPart adds "kind:length:value" to a key. With its source and length
// stated, no value can pose as an address, a client or two parts.
func appendPart(key []byte, kind config.PartKind, value string) []byte {
	key = appendTag(key, kind, len(value))
	if len(value) > maxPart {
		digest := sha256.Sum256([]byte(value))
		return hex.AppendEncode(key, digest[:])
	}
	return append(key, value...)
}

func appendTag(key []byte, kind config.PartKind, length int) []byte {
	key = append(append(key, kind...), ':')
	return append(strconv.AppendInt(key, int64(length), 10), ':')
}

// Address is the client's address as it is counted: IPv6 by its /64.
func (c *Call) Address() string {
	if c.address == "" {
		// The commonest key is the address alone, and one string serves as both.
		var space, keySpace [64]byte
		address := clientip.AppendKey(space[:0], c.Request.Addr)
		c.addressKey = string(append(appendTag(keySpace[:0], config.PartIP, len(address)), address...))
		c.address, c.lastKey = c.addressKey[len(c.addressKey)-len(address):], c.addressKey
	}
	return c.address
}

// keyFor builds the key under which rule counts the request.
func (c *Call) keyFor(rule *Rule) (string, *Problem) {
	if parts := rule.Config.Key; len(parts) == 1 && parts[0].Kind == config.PartIP {
		c.Address()
		return c.addressKey, nil
	}
	key := c.scratch[:0]
	for _, part := range rule.Config.Key {
		kind, value, problem := c.Part(rule, part)
		if problem != nil {
			return "", problem
		}
		key = appendPart(key, kind, value)
	}
	c.scratch = key
	if string(key) != c.lastKey { // rules often share a key
		c.lastKey = string(key)
	}
	return c.lastKey, nil
}

// Part returns the value of one part of a rule's key, and where it came from:
// the part's own kind, or the address where the request lacks it. The value
// may be a credential.
func (c *Call) Part(rule *Rule, part config.KeyPart) (config.PartKind, string, *Problem) {
	if part.Kind == config.PartIP {
		return part.Kind, c.Address(), nil
	}
	value, problem := c.partValue(rule, part)
	if value == "" && part.Kind != config.PartGlobal {
		return config.PartIP, c.Address(), problem
	}
	return part.Kind, value, problem
}

func (c *Call) partValue(rule *Rule, part config.KeyPart) (string, *Problem) {
	r := &c.Request
	var value string
	var problem *Problem
	switch part.Kind {
	case config.PartClient:
		value = c.Client.ID
	case config.PartTenant:
		value = c.Client.Tenant
	case config.PartUser:
		value = c.Client.User
	case config.PartModel:
		value = r.Model
	case config.PartMethod:
		value = r.Method
	case config.PartHost:
		value = r.Host
	case config.PartPath:
		value = c.target.Path.String()
	case config.PartParam:
		value = rule.matcher.Param(c.target.Path, part.Name)
	case config.PartHeader:
		value, problem = onlyValue("header", part.Name, r.Header[part.Name])
	case config.PartQuery:
		value, problem = onlyValue("query parameter", part.Name, queryValues(r.query(), part.Name))
	case config.PartCookie:
		if cookie, err := (&http.Request{Header: r.Header}).Cookie(part.Name); err == nil {
			value = cookie.Value
		}
	case config.PartJSON, config.PartForm:
		value, problem = c.bodyField(part)
	}
	return normalize(part.Kind, value), problem
}

func (c *Call) bodyField(part config.KeyPart) (string, *Problem) {
	body, problem := c.body.load(c.Request.HTTP)
	switch {
	case problem != nil:
		return "", problem
	case part.Kind == config.PartJSON:
		return jsonField(body, part.Name)
	}
	return formField(body, &c.Request, part.Name)
}

// normalize gives the spellings of a value that an upstream takes as one a single form.
func normalize(kind config.PartKind, value string) string {
	switch kind {
	case config.PartMethod:
		if value = strings.ToUpper(value); value == http.MethodHead {
			return http.MethodGet
		}
	case config.PartHost:
		return match.Host(value)
	case config.PartModel, config.PartParam, config.PartJSON, config.PartForm:
		return foldField(value)
	}
	return value
}

// onlyValue refuses values that differ, since the upstream may take any of them.
func onlyValue(what, name string, values []string) (string, *Problem) {
	if len(values) == 0 {
		return "", nil
	}
	if slices.ContainsFunc(values[1:], func(v string) bool { return v != values[0] }) {
		return "", repeated(what, name)
	}
	return values[0], nil
}
