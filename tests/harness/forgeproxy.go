package harness

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"sync/atomic"
)

// Fault stands between the nodes and Gitea, which it reaches through next.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// ForgeProxy is how nodes reach Gitea, for the API and for git.
type ForgeProxy struct {
	URL   string
	fault atomic.Pointer[Fault]
}

func startForgeProxy(t T, ip string, g *Gitea) *ForgeProxy {
	t.Helper()
	target, err := url.Parse(g.URL)
	check(t, err, "parse Gitea's URL")
	next := httputil.NewSingleHostReverseProxy(target)
	next.ErrorLog, next.Transport = log.New(io.Discard, "", 0), g.http.Transport
	p := &ForgeProxy{}
	p.Fail(nil)
	p.URL = serve(t, ip, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := *p.fault.Load(); fault != nil {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	return p
}

// Fail sets the fault; nil mends it.
func (p *ForgeProxy) Fail(f Fault) { p.fault.Store(&f) }

// FailPull answers 500 to every call about one pull request.
func FailPull(number int64) Fault {
	about := regexp.MustCompile(fmt.Sprintf(`/(pulls|issues)/%d(/|$)`, number))
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if about.MatchString(r.URL.Path) {
			w.WriteHeader(http.StatusInternalServerError)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}
