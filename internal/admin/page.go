package admin

import (
	"embed"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/sluice/sluice/internal/chart"
	"github.com/sluice/sluice/internal/policy/config"
)

//go:embed page
var pageFiles embed.FS

// pageRoutes returns a route for each file of the dashboard.
func pageRoutes() ([]route, error) {
	routes := []route{fileRoute("chart.js", chart.Script), fileRoute("chart.css", chart.Style)}
	files, err := pageFiles.ReadDir("page")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		content, err := pageFiles.ReadFile("page/" + file.Name())
		if err != nil {
			return nil, err
		}
		routes = append(routes, fileRoute(file.Name(), string(content)))
	}
	return routes, nil
}

func fileRoute(name, content string) route {
	// Not package mime: it reads the host's tables, and some call .js plain text.
	types := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	contentType := types[path.Ext(name)] + "; charset=utf-8"
	urlPath := "/page/" + name
	if name == "index.html" {
		urlPath = "/"
	}
	return route{http.MethodGet, urlPath, anyone, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, content)
	}}
}

// liveReport is all that the dashboard draws. It is private to the page, whose
// dashboard.js declares the same shape.
type liveReport struct {
	Instance     string     `json:"instance"`
	Draining     bool       `json:"draining"`
	ReloadFailed bool       `json:"reload_failed"`
	Step         int64      `json:"step"`
	Points       []interval `json:"points"`
	Recent       interval   `json:"recent"`
	Whole        interval   `json:"whole"`
	Rules        []liveRule `json:"rules"`
	Top          Top        `json:"top"`
	Store        liveStore  `json:"store"`
}

type liveRule struct {
	counts
	Name     string   `json:"name"`
	Key      []string `json:"key"`
	Limits   string   `json:"limits"`
	Shadow   bool     `json:"shadow"`
	Instance bool     `json:"instance"`
}

type liveStore struct {
	Redis       bool               `json:"redis"`
	BreakerOpen bool               `json:"breaker_open"`
	OnFailure   config.FailureMode `json:"on_failure"`
	Keys        int64              `json:"keys"`
	Evicted     int64              `json:"evicted"`
}

const dashboardClients = 6

func (h *handler) live(w http.ResponseWriter, _ *http.Request) {
	policy, readings := h.Enforcer.Current().Policy, h.history.all()
	first, last := readings[0], readings[len(readings)-1]
	report := liveReport{
		Instance:     h.Name,
		Draining:     h.Draining(),
		ReloadFailed: last.ReloadFailed,
		Step:         sampleEvery.Milliseconds(),
		Points:       make([]interval, len(readings)-1),
		Recent:       between(readings[max(len(readings)-1-recentSamples, 0)], last),
		Whole:        between(first, last),
		Rules:        make([]liveRule, len(policy.Rules)),
		Top:          h.top.top(dashboardClients),
		Store: liveStore{
			Redis:       h.redis,
			BreakerOpen: last.BreakerOpen,
			OnFailure:   policy.Store.OnFailure,
			Keys:        last.Keys,
			Evicted:     last.EvictedKeys,
		},
	}
	for i := range report.Points {
		report.Points[i] = between(readings[i], readings[i+1])
	}
	for i := range policy.Rules {
		rule := &policy.Rules[i]
		report.Rules[i] = liveRule{
			counts: countsBetween(first.Rules[rule.Name], last.Rules[rule.Name]),
			Name:   rule.Name, Key: words(rule.Key), Limits: summarize(rule),
			Shadow: rule.Shadow, Instance: rule.Scope == config.ScopeInstance,
		}
	}
	writeJSON(w, report)
}

func summarize(rule *config.Rule) string {
	if len(rule.Plans) == 0 {
		return strings.Join(words(rule.Limits), ", ")
	}
	names := make([]string, len(rule.Plans))
	for i, plan := range rule.Plans {
		names[i] = plan.Name
	}
	return "plans " + strings.Join(names, ", ")
}

func words[T fmt.Stringer](values []T) []string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = value.String()
	}
	return words
}
