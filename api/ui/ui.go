// Package ui serves the web UI's static files. They contain no data, so they need no
// login: the scripts fetch everything that they show from the admin API.
package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html"
	"net/http"
	"path"
	"strings"
	"time"
)

var (
	//go:embed index.html
	index string
	//go:embed assets
	assets embed.FS
)

// policy is the Content-Security-Policy. Through trusted types, it also makes the
// browser refuse innerHTML and similar APIs.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// mediaTypes is used in place of package mime, whose results depend on the host.
var mediaTypes = map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}

// Handler serves the paths below /ui/, which browsers see below prefix.
func Handler(prefix string) http.Handler {
	page := []byte(strings.ReplaceAll(index, "$PREFIX", html.EscapeString(prefix)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, mediaType := page, "text/html; charset=utf-8"
		if name := strings.TrimPrefix(r.URL.Path, "/ui/"); strings.HasPrefix(name, "assets/") {
			var err error
			if content, err = assets.ReadFile(name); err != nil {
				http.NotFound(w, r)
				return
			}
			mediaType = mediaTypes[path.Ext(name)]
		}
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
}
