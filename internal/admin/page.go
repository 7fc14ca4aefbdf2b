package admin

import (
	"embed"
	"io"
	"net/http"
	"path"

	"github.com/sluice/sluice/internal/chart"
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
