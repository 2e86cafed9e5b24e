package github

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
)

// site holds the URLs of a GitHub.
type site struct {
	web           *url.URL
	rest, graphql string
	// hosted is set if GitHub runs the site, and therefore limits writes.
	hosted bool
}

// parseSite never quotes hostname in its errors: it may hold a password.
func parseSite(hostname string) (site, error) {
	raw := cmp.Or(hostname, "github.com")
	if !strings.Contains(raw, "://") {
		raw = "https://" + raw
	}
	u, err := url.Parse(strings.TrimRight(raw, "/"))
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return site{}, errors.New("must look like github.example.com or https://github.example.com:8443")
	case u.User != nil:
		return site{}, errors.New("must not hold a user or a password")
	case u.Path != "" || strings.ContainsAny(raw, "?#"):
		return site{}, errors.New("must not have a path, a query or a fragment")
	}
	u.Host = strings.ToLower(u.Host)
	if u.Scheme == "https" {
		u.Host = strings.TrimSuffix(u.Host, ":443")
	}
	if name := strings.TrimPrefix(u.Host, "api."); name == "github.com" || strings.HasSuffix(name, ".ghe.com") {
		if u.Scheme != "https" {
			return site{}, errors.New("must use https")
		}
		u.Host = name
		return site{web: u, rest: "https://api." + name + "/", graphql: "https://api." + name + "/graphql", hosted: true}, nil
	}
	return site{web: u, rest: u.String() + "/api/v3/", graphql: u.String() + "/api/graphql"}, nil
}
