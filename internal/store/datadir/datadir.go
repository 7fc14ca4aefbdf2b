// Package datadir gives one process the sole use of a directory.
package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// errHeld says that another process, or another Dir of this one, has the lock.
var errHeld = errors.New("the lock is held")

// Dir relies on the system's file locks, which some network file systems do not
// honour. In return its lock ends with the process, however that ends.
type Dir struct {
	path string
	lock *os.File
}

// Open locks the directory at path, and checks that it can be written. It makes
// the directory, private to the user, if there is none.
func Open(path string) (*Dir, error) {
	if strings.TrimSpace(path) == "" {
		return nil, errors.New("the data directory has no name: write a path such as /var/lib/sluice")
	}
	if slices.Contains(strings.Split(filepath.ToSlash(path), "/"), "~") {
		return nil, fmt.Errorf("the data directory %s has a ~, which only a shell expands: write the whole path", path)
	}
	// The process may change its working directory later.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, notWritable(path, err)
	}

	d := &Dir{path: path}
	d.lock, err = openLocked(d.Path("lock"))
	if errors.Is(err, errHeld) {
		return nil, fmt.Errorf("the data directory %s is in use by another process or store: stop that one, or give each its own directory", path)
	}
	if err != nil {
		return nil, notWritable(path, err)
	}
	if err := d.probe(); err != nil {
		return nil, errors.Join(notWritable(path, err), d.Close())
	}
	return d, nil
}

func notWritable(path string, cause error) error {
	return fmt.Errorf("the data directory %s cannot be written (%w): name a directory that this user may write to", path, cause)
}

// probe makes and removes a file. The lock proves nothing, since it may be old.
func (d *Dir) probe() error {
	if err := os.WriteFile(d.Path("probe"), nil, 0o600); err != nil {
		return err
	}
	return os.Remove(d.Path("probe"))
}

// Path is the absolute path of a file in the directory.
func (d *Dir) Path(name string) string {
	return filepath.Join(d.path, name)
}

// Rename replaces the file newName by oldName in one step, and waits until the
// disk has that. Neither may be open, for the sake of Windows.
func (d *Dir) Rename(oldName, newName string) error {
	if err := os.Rename(d.Path(oldName), d.Path(newName)); err != nil {
		return err
	}
	return syncDir(d.path)
}

// Close gives up the lock. The lock's file stays: removing it would let two
// processes lock two different files of that name.
func (d *Dir) Close() error {
	return d.lock.Close()
}
