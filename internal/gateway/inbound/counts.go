package inbound

// Connections is how many are open and count against the cap.
func (l *Listener) Connections() int64 { return l.admitted.Load() }

// Requests is how many are in flight.
func (l *Listener) Requests() int64 { return l.requests.Load() }
