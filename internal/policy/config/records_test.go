package config

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/assert"
)

func parseWithRule(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := Parse("p.yaml", []byte(text+"\n"+oneRule), Options{})
	assert.NoError(t, err)
	return p
}

func TestRecordsAreOnWhereverThereIsADatabase(t *testing.T) {
	for text, want := range map[string]bool{
		"":                                  false,
		"data_dir: data":                    true,
		"database: postgresql://db/sluice":  true,
		"data_dir: data\nrecords: true":     true,
		"data_dir: data\nrecords: off":      false,
		"data_dir: data\nrecords: {}":       true,
		"database: postgres://a:b%2F@db/c":  true,
		"database: postgres:///c?host=/run": true,
	} {
		p := parseWithRule(t, text)
		assert.Equal(t, text, p.KeepsRecords(), want)
		assert.Equal(t, "keep", p.Records.Keep, 400*24*time.Hour)
		assert.Equal(t, "warnings", len(p.Warnings), 0)
	}
	assert.Equal[any](t, "as shown", parseWithRule(t, "records: false").Redacted()["records"], false)
	expectOne(t, "records alone", parseWithRule(t, "records: {keep: 90d}").Warnings, "no records are kept … data_dir")
}

func TestAProgramWithoutADatabaseIsWarnedOfKeysThatNeedOne(t *testing.T) {
	for text, warnings := range map[string]int{
		"database: postgres://db/sluice": 1,
		"data_dir: data\nrecords: true":  1,
		"data_dir: data":                 0,
		"records: false":                 0,
	} {
		p := assert.Must(Parse("p.yaml", []byte(text+"\n"+oneRule), Options{NoDatabase: true}))
		assert.Equal(t, text, len(p.Warnings), warnings)
	}
}

func TestMistakesInRecordsAndDatabase(t *testing.T) {
	for text, want := range map[string]string{
		"database: mysql://a:hunter2@db/c":         "not a PostgreSQL URL",
		"database: sluice.db":                      "for SQLite leave it out and set data_dir",
		"database: postgres://a:hunter2/x@db/c":    "%2F",
		"database: postgres://a:12/hunter2@db/c":   "%2F",
		"database: postgres://a:12?hunter2@db/c":   "%3F",
		"database: postgres://a:12#hunter2@db/c":   "%23",
		"database: postgres://a:hunter2@db:port/c": "check its port",
		"records: {timezone: Paris}":               "such as UTC or Europe/Paris",
		"records: {keep: 2h}":                      "write at least 1d",
		"records: sometimes":                       "neither true nor false",
	} {
		_, err := Parse("p.yaml", []byte(text+"\n"+oneRule), Options{})
		problems, _ := errors.AsType[Problems](err)
		expectOne(t, text, problems, want)
	}
}

func TestRecordsAndDatabaseNeedARestart(t *testing.T) {
	const text = "database: postgres://db/one\nrecords: {timezone: Europe/Paris}"
	running := parseWithRule(t, text)
	assert.Equal(t, "unchanged", len(NeedsRestart(running, parseWithRule(t, text))), 0)
	assert.Equal(t, "changed", fmt.Sprint(NeedsRestart(running, parseWithRule(t, "database: postgres://db/two"))), "[database records]")
}
