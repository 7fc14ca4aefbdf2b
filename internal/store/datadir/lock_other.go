//go:build !windows && (!unix || aix || solaris)

package datadir

import (
	"errors"
	"fmt"
	"os"
	"runtime"
)

// This file keeps package sluice building where Go offers no flock.

func openLocked(string) (*os.File, error) {
	return nil, fmt.Errorf("locking a file on %s: %w", runtime.GOOS, errors.ErrUnsupported)
}

func syncDir(string) error { return errors.ErrUnsupported }
