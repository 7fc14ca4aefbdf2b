package match

import "testing"

func TestPathsOverlap(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a/{x}", "/{y}/b"}: true,
		{"/a/*", "/A"}:       true,
		{"/v*", "/{x}/b"}:    true,
		{"/v*", "/v1*"}:      true,
		{"/a", "/a/b"}:       false,
		{"/a/v*", "/a"}:      false,
		{"/a/*", "/b/*"}:     false,
		{"/v*", "/w*"}:       false,
	} {
		if PathsOverlap(pair[0], pair[1]) != want || PathsOverlap(pair[1], pair[0]) != want {
			t.Errorf("%v: want %v", pair, want)
		}
	}
}
