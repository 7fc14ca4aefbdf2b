package identity

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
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
	health health

	last    atomic.Pointer[published]
	flights singleflight.Group
}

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
		if m := key.Marshal(); (id == "" || m.KID == id) && (m.ALG == "" || m.ALG.String() == token.Method.Alg()) {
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
	var set jwkset.JWKSMarshal
	if json.Unmarshal(body, &set) != nil || set.Keys == nil {
		return nil, errors.New("the reply is not a JSON Web Key Set")
	}
	var keys []jwkset.JWK
	for _, m := range set.Keys {
		// Issuers publish keys of other kinds and for other uses beside those that sign.
		key, err := jwkset.NewJWKFromMarshal(m, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil && m.USE != jwkset.UseEnc {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
