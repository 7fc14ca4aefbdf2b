package gateway

import (
	"context"
	"log"
	"log/slog"
	"regexp"
	"strings"
)

// ErrorLog gives net/http the kind of logger that it writes to. Its lines go
// to logger under one constant message, so that they can be counted as repeats.
func ErrorLog(logger *slog.Logger, level slog.Level, message string) *log.Logger {
	return log.New(lineWriter(func(line string) {
		logger.Log(context.Background(), level, message, "error", unquoted(line))
	}), "", 0)
}

var quotation = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// unquoted drops the traffic that net/http quotes in its errors, since that can hold a secret.
func unquoted(message string) string { return quotation.ReplaceAllLiteralString(message, "...") }

type lineWriter func(string)

func (write lineWriter) Write(p []byte) (int, error) {
	write(strings.TrimSpace(string(p)))
	return len(p), nil
}
