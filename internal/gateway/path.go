package gateway

import (
	"fmt"
	"net/url"
	"strings"
)

// EscapedPath is the path that an upstream gets for u: as it was sent, with
// only those bytes escaped that a URL may not hold.
//
// Given one such byte, url.URL.EscapedPath encodes the whole decoded path
// afresh. That turns %2F into a slash, which names another resource.
func EscapedPath(u *url.URL) string {
	if u.RawPath == "" {
		return u.EscapedPath()
	}
	var escaped strings.Builder
	for _, b := range []byte(u.RawPath) {
		if isPathByte(b) {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	// net/url checks that the raw form still stands for the path.
	mended := url.URL{Path: u.Path, RawPath: escaped.String()}
	return mended.EscapedPath()
}

// isPathByte follows RFC 3986, and allows brackets as browsers and net/url do.
func isPathByte(b byte) bool {
	isLetter := 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
	isDigit := '0' <= b && b <= '9'
	return isLetter || isDigit || strings.IndexByte("-._~!$&'()*+,;=:@/%[]", b) >= 0
}
