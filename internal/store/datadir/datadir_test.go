package datadir_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/store/datadir"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func wantError(t *testing.T, path string, parts ...string) {
	t.Helper()
	_, err := datadir.Open(path)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%q: got %v, want an error with %q", path, err, part)
		}
	}
}

func TestADirectoryHasOneOwnerAtATime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data é")
	first := assert.Must(datadir.Open(path))
	wantError(t, path, path, "in use by another process")

	link := filepath.Join(t.TempDir(), "link")
	assert.NoError(t, os.Symlink(path, link))
	wantError(t, link, "in use by another process")

	assert.NoError(t, first.Close())
	assert.NoError(t, assert.Must(datadir.Open(path)).Close())
}

func TestADirectoryThatCannotBeWrittenSaysWhy(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	assert.NoError(t, os.WriteFile(file, nil, 0o600))
	wantError(t, file, file, "cannot be written", "not a directory")
	wantError(t, filepath.Join(t.TempDir(), "~", "data"), "write the whole path")
	wantError(t, " ", "write a path")
}

func TestAReadOnlyDirectoryWithAnOldLockIsRefused(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write anywhere")
	}
	path := t.TempDir()
	assert.NoError(t, assert.Must(datadir.Open(path)).Close())
	assert.NoError(t, os.Chmod(path, 0o500))
	t.Cleanup(func() { assert.NoError(t, os.Chmod(path, 0o700)) })
	wantError(t, path, "cannot be written", "permission denied")
}
