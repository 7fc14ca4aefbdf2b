package store

import "context"

// A Prober is a Store that can be asked, without any traffic, whether it could decide a call.
type Prober interface {
	Probe(ctx context.Context) Health
}

// Health is what a probe found.
type Health string

// The results of a probe.
const (
	Well        Health = "well"
	Unreachable Health = "unreachable"
	OutOfMemory Health = "out_of_memory"
	ReadOnly    Health = "read_only"
	// Refusing is a server that answers with any other error.
	Refusing Health = "refusing"
)
