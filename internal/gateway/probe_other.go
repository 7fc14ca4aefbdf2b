//go:build !unix

package gateway

// Without a read that cannot block, http.Transport sends every request.
const canProbe = false

func isSilent(uintptr) bool { return false }
