package config

import (
	"fmt"
	"strings"
)

// Position is a place in a file. For a value given on the command line, File is the flag and Line is 0.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Problem is one error or warning. Its message never holds a secret.
type Problem struct {
	At      Position
	Message string
}

func (p Problem) String() string {
	if p.At.File == "" {
		return p.Message
	}
	return p.At.String() + ": " + p.Message
}

// Problems is the error for an invalid policy: everything that is wrong with it, one problem a line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}
