// Package assert has the few checks that the tests of every package need.
package assert

// T is the part of testing.TB that the checks use. A property test's *rapid.T has it too.
type T interface {
	Helper()
	Errorf(format string, args ...any)
	Fatal(args ...any)
}

// Equal fails the test if got is not want, and lets the test go on.
func Equal[V comparable](t T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// NoError stops the test if err is not nil.
func NoError(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns value, and panics if err is not nil. It is for setting a test
// up, as in Must(url.Parse(text)).
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}
