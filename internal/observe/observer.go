// Package observe defines the events that Sluice reports as it works, and the
// hook that receives them. It imports only the standard library, so that every
// other package can report through it.
package observe

// An Observer receives events. Every field is optional.
//
// The functions run on the path of the request, from many goroutines at once,
// so they must be quick and safe for concurrent use.
type Observer struct {
	Request  func(Request)
	Decision func(Decision)
	Tokens   func(Tokens)
	Store    func(StoreCall)
	Breaker  func(Breaker)
	Reload   func(Reload)
	Retry    func(Retry)
	Fallback func(Fallback)
	Cache    func(CacheLookup)
}

// Join returns an observer that passes each event to all of the given ones, in
// order. It skips nil observers, and returns nil if none is left.
func Join(observers ...*Observer) *Observer {
	var all *Observer
	for _, o := range observers {
		if o == nil {
			continue
		}
		if all == nil {
			all = new(Observer)
		}
		*all = Observer{
			Request:  both(all.Request, o.Request),
			Decision: both(all.Decision, o.Decision),
			Tokens:   both(all.Tokens, o.Tokens),
			Store:    both(all.Store, o.Store),
			Breaker:  both(all.Breaker, o.Breaker),
			Reload:   both(all.Reload, o.Reload),
			Retry:    both(all.Retry, o.Retry),
			Fallback: both(all.Fallback, o.Fallback),
			Cache:    both(all.Cache, o.Cache),
		}
	}
	return all
}

func both[E any](first, second func(E)) func(E) {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func(e E) {
		first(e)
		second(e)
	}
}

// EmitRequest calls o.Request, unless it or o is nil.
func EmitRequest(o *Observer, e Request) {
	if o != nil && o.Request != nil {
		o.Request(e)
	}
}

// EmitDecision calls o.Decision, unless it or o is nil.
func EmitDecision(o *Observer, e Decision) {
	if o != nil && o.Decision != nil {
		o.Decision(e)
	}
}

// EmitTokens calls o.Tokens, unless it or o is nil.
func EmitTokens(o *Observer, e Tokens) {
	if o != nil && o.Tokens != nil {
		o.Tokens(e)
	}
}

// EmitStore calls o.Store, unless it or o is nil.
func EmitStore(o *Observer, e StoreCall) {
	if o != nil && o.Store != nil {
		o.Store(e)
	}
}

// EmitBreaker calls o.Breaker, unless it or o is nil.
func EmitBreaker(o *Observer, e Breaker) {
	if o != nil && o.Breaker != nil {
		o.Breaker(e)
	}
}

// EmitReload calls o.Reload, unless it or o is nil.
func EmitReload(o *Observer, e Reload) {
	if o != nil && o.Reload != nil {
		o.Reload(e)
	}
}

// EmitRetry calls o.Retry, unless it or o is nil.
func EmitRetry(o *Observer, e Retry) {
	if o != nil && o.Retry != nil {
		o.Retry(e)
	}
}

// EmitFallback calls o.Fallback, unless it or o is nil.
func EmitFallback(o *Observer, e Fallback) {
	if o != nil && o.Fallback != nil {
		o.Fallback(e)
	}
}

// EmitCache calls o.Cache, unless it or o is nil.
func EmitCache(o *Observer, e CacheLookup) {
	if o != nil && o.Cache != nil {
		o.Cache(e)
	}
}
