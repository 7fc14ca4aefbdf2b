package observe

import "strings"

// maxName is the most bytes that are shown of a name.
const maxName = 256

// Shown returns a name that a caller may have invented as short, valid UTF-8.
func Shown(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxName)], "\uFFFD")
}

// String is the outcome's name in logs and traces.
func (o Outcome) String() string {
	return [...]string{"allowed", "delayed", "refused", "shadow_refused", "unavailable", "rejected"}[o]
}

// String is the door's name in logs and traces.
func (d Door) String() string {
	return [...]string{"library", "middleware", "gateway", "check", "forward-auth", "envoy"}[d]
}
