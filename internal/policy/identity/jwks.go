package identity

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/singleflight"
)

const (
	jwksMaxAge  = 5 * time.Minute
	jwksTimeout = 5 * time.Second
	// jwksPause is the least time between fetches, so that invented key ids cannot flood the issuer.
	jwksPause = 10 * time.Second
)

// keySet is an issuer's published keys. They are fetched when a token needs them, and kept through an outage.
type keySet struct {
	url    string
	http   *http.Client
	log    *slog.Logger
	health health

	last    atomic.Pointer[published]
	flights singleflight.Group
	// unusable is the keys that the last fetch could not use. One fetch runs at a time.
	unusable []unusableKey
}

type unusableKey struct{ id, reason string }

// published is the state after a fetch. If that failed, the keys are those from before.
type published struct {
	keys   []jwkset.JWK
	at     time.Time
	failed bool
}

func (s *keySet) forToken(ctx context.Context, token *jwt.Token) (jwt.VerificationKeySet, error) {
	last := s.last.Load()
	fitting := last.fitting(token)
	switch {
	case last != nil && time.Since(last.at) < jwksPause:
		// Too soon to fetch again.
	case len(fitting.Keys) == 0:
		select {
		case <-s.refresh(last):
		case <-ctx.Done():
			return fitting, ErrUnavailable
		}
		last = s.last.Load()
		fitting = last.fitting(token)
	case last.failed || time.Since(last.at) >= jwksMaxAge:
		s.refresh(last)
	}
	if len(fitting.Keys) == 0 && last.failed {
		return fitting, ErrUnavailable
	}
	return fitting, nil
}

func (p *published) fitting(token *jwt.Token) (set jwt.VerificationKeySet) {
	if p == nil {
		return set
	}
	id, _ := token.Header["kid"].(string)
	for _, key := range p.keys {
		stated := key.Marshal()
		idFits := id == "" || stated.KID == id
		algorithmFits := stated.ALG == "" || stated.ALG.String() == token.Method.Alg()
		if idFits && algorithmFits {
			set.Keys = append(set.Keys, key.Key())
		}
	}
	return set
}

// refresh replaces seen, unless another caller has. The fetch ends by its own timeout.
func (s *keySet) refresh(seen *published) <-chan singleflight.Result {
	return s.flights.DoChan("", func() (any, error) {
		if last := s.last.Load(); last != seen {
			return last, nil
		}
		keys, err := s.download()
		s.health.record(err)
		if err != nil && seen != nil {
			keys = seen.keys
		}
		next := &published{keys, time.Now(), err != nil}
		s.last.Store(next)
		return next, nil
	})
}

func (s *keySet) download() ([]jwkset.JWK, error) {
	ctx, cancel := context.WithTimeout(context.Background(), jwksTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, err
	}
	_, body, err := fetch(s.http, req)
	if err != nil {
		return nil, err
	}
	return s.parse(body)
}

// parse returns the keys that sign, and logs those that are newly found unusable.
func (s *keySet) parse(body []byte) ([]jwkset.JWK, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal(body, &set) != nil || set.Keys == nil {
		return nil, errors.New("the reply is not a JSON Web Key Set")
	}
	var keys []jwkset.JWK
	var unusable []unusableKey
	for _, text := range set.Keys {
		stated := gjson.ParseBytes(text)
		if stated.Get("use").Str == jwkset.UseEnc.String() {
			continue
		}
		key, err := publicKey(stated)
		if err != nil {
			unusable = append(unusable, unusableKey{stated.Get("kid").String(), err.Error()})
			continue
		}
		keys = append(keys, key)
	}
	if !slices.Equal(unusable, s.unusable) {
		for _, key := range unusable {
			s.log.Warn("a key at the JWKS URL cannot be used, so tokens that it signed are not recognised", "kid", key.id, "error", key.reason)
		}
	}
	s.unusable = unusable
	return keys, nil
}

// publicKey reads only the members that verifying needs. A certificate in x5c
// repeats the key, and some issuers publish ones that Go will not parse.
func publicKey(stated gjson.Result) (jwkset.JWK, error) {
	member := func(name string) string { return stated.Get(name).String() }
	needed := jwkset.JWKMarshal{
		KTY: jwkset.KTY(member("kty")),
		KID: member("kid"),
		ALG: jwkset.ALG(member("alg")),
		CRV: jwkset.CRV(member("crv")),
		X:   member("x"),
		Y:   member("y"),
		N:   member("n"),
		E:   member("e"),
	}
	return jwkset.NewJWKFromMarshal(needed, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
}
