package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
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
	key = append(key, kind...)
	key = append(key, ':')
	key = strconv.AppendInt(key, int64(length), 10)
	return append(key, ':')
}

// A keyCache saves one request from building the same strings twice.
type keyCache struct {
	address    string // as it is counted
	addressKey string // the key of a rule that counts by address alone
	lastKey    string // rules often share a key
	scratch    []byte
}

// Address is the client's address as it is counted: IPv6 by its /64.
func (a *Admission) Address() string {
	keys := &a.keys
	if keys.address != "" {
		return keys.address
	}
	// The commonest key is the address alone, so the address is cut from that key.
	var addressSpace, keySpace [64]byte
	address := clientip.AppendKey(addressSpace[:0], a.Request.Addr)
	tag := appendTag(keySpace[:0], config.PartIP, len(address))
	keys.addressKey = string(append(tag, address...))
	keys.address = keys.addressKey[len(tag):]
	keys.lastKey = keys.addressKey
	return keys.address
}

// keyFor builds the key under which rule counts the request.
func (a *Admission) keyFor(rule *Rule) (string, *httpreply.Refusal) {
	if parts := rule.Config.Key; len(parts) == 1 && parts[0].Kind == config.PartIP {
		a.Address()
		return a.keys.addressKey, nil
	}
	key := a.keys.scratch[:0]
	for _, part := range rule.Config.Key {
		kind, value, refusal := a.Part(rule, part)
		if refusal != nil {
			return "", refusal
		}
		key = appendPart(key, kind, value)
	}
	a.keys.scratch = key
	if string(key) != a.keys.lastKey {
		a.keys.lastKey = string(key)
	}
	return a.keys.lastKey, nil
}

// Part returns the value of one part of a rule's key, and where it came from:
// the part's own kind, or the address where the request lacks it. The value
// may be a credential.
func (a *Admission) Part(rule *Rule, part config.KeyPart) (config.PartKind, string, *httpreply.Refusal) {
	if part.Kind == config.PartIP {
		return part.Kind, a.Address(), nil
	}
	value, refusal := a.partValue(rule, part)
	if value == "" && part.Kind != config.PartGlobal {
		return config.PartIP, a.Address(), refusal
	}
	return part.Kind, value, refusal
}

func (a *Admission) partValue(rule *Rule, part config.KeyPart) (string, *httpreply.Refusal) {
	r := &a.Request
	var value string
	var refusal *httpreply.Refusal
	switch part.Kind {
	case config.PartClient:
		value = a.Client.ID
	case config.PartTenant:
		value = a.Client.Tenant
	case config.PartUser:
		value = a.Client.User
	case config.PartModel:
		value = r.Model
	case config.PartMethod:
		value = r.Method
	case config.PartHost:
		value = r.Host
	case config.PartPath:
		value = a.target.Path.String()
	case config.PartParam:
		value = rule.matcher.Param(a.target.Path, part.Name)
	case config.PartHeader:
		value, refusal = onlyValue("header", part.Name, r.Header[part.Name])
	case config.PartQuery:
		value, refusal = onlyValue("query parameter", part.Name, queryValues(r.query(), part.Name))
	case config.PartCookie:
		if cookie, err := (&http.Request{Header: r.Header}).Cookie(part.Name); err == nil {
			value = cookie.Value
		}
	case config.PartJSON, config.PartForm:
		value, refusal = a.bodyField(part)
	}
	return normalize(part.Kind, value), refusal
}

// normalize gives the spellings of a value that an upstream takes as one a single form.
func normalize(kind config.PartKind, value string) string {
	switch kind {
	case config.PartMethod:
		value = strings.ToUpper(value)
		if value == http.MethodHead {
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
func onlyValue(what, name string, values []string) (string, *httpreply.Refusal) {
	if len(values) == 0 {
		return "", nil
	}
	if slices.ContainsFunc(values[1:], func(v string) bool { return v != values[0] }) {
		return "", repeated(what, name)
	}
	return values[0], nil
}
