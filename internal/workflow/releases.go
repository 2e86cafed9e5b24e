package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	conftest     = "conftest"
	hashicorpURL = "https://releases.hashicorp.com"
)

// errNoRelease means that the server lists no suitable release, or has no list.
var errNoRelease = errors.New("no release fits")

// product says where a program's releases are. In all but list, {v} stands for the version.
type product struct {
	program string
	// list and folder are URLs. archive, sums and signature are files in the folder.
	list, folder, archive, sums, signature string
	// publicKey, if set, replaces the vendor's signing key that the library
	// embeds.
	publicKey string
}

func (b *Binaries) product(program string) product {
	mirror := strings.TrimRight(b.DownloadURL, "/")
	p := product{
		program: program, publicKey: b.publicKey,
		archive: program + "_{v}_" + runtime.GOOS + "_" + runtime.GOARCH + ".zip", sums: program + "_{v}_SHA256SUMS",
	}
	switch program {
	case conftest:
		platform := strings.NewReplacer("linux", "Linux", "darwin", "Darwin", "amd64", "x86_64").Replace(runtime.GOOS + "_" + runtime.GOARCH)
		p.folder = cmp.Or(strings.TrimRight(b.ConftestURL, "/"), "https://github.com/open-policy-agent/conftest/releases/download") + "/v{v}/"
		p.archive, p.sums = "conftest_{v}_"+platform+".tar.gz", "checksums.txt"
	case "terraform":
		base := cmp.Or(mirror, hashicorpURL) + "/terraform/"
		p.list, p.folder = base+"index.json", base+"{v}/"
		// Releases from before April 2021 have signatures by two keys. This name is the current key's.
		p.signature = p.sums + ".72D7468F.sig"
	default:
		p.list, p.folder = "https://get.opentofu.org/tofu/api.json", "https://github.com/opentofu/opentofu/releases/download/v{v}/"
		if mirror != "" && mirror != hashicorpURL {
			p.list, p.folder = mirror+"/tofu/api.json", mirror+"/tofu/v{v}/"
		}
		p.signature = p.sums + ".gpgsig"
	}
	return p
}

// fetchList reads the list itself, because hc-install and tofudl both panic on
// an entry that they do not expect.
func (p product) fetchList(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	data, err := fetch(ctx, p.list)
	if err != nil {
		return nil, err
	}
	var hashicorp struct{ Versions map[string]struct{} }
	if json.Unmarshal(data, &hashicorp) == nil {
		return slices.Collect(maps.Keys(hashicorp.Versions)), nil
	}
	var tofu struct{ Versions []struct{ ID string } }
	if err := json.Unmarshal(data, &tofu); err != nil {
		return nil, err
	}
	versions := make([]string, len(tofu.Versions))
	for i, v := range tofu.Versions {
		versions[i] = v.ID
	}
	return versions, nil
}

const (
	// listTTL is how long a list is cached. A failure is cached as long for
	// callers that have a fallback, so that a node without internet access does
	// not wait on every plan.
	listTTL = 15 * time.Minute
	// listRetry is how long a failure is cached for callers without a fallback.
	listRetry = 2 * time.Second
)

// lists remembers each product's releases.
type lists struct {
	mu    sync.Mutex
	known map[string]*list
}

type list struct {
	// lock guards the fields below. It is a channel so that the wait can be
	// cancelled.
	lock     chan struct{}
	asked    time.Time
	versions []string
	err      error
}

// get returns a product's versions. If the server is unreachable, it returns
// the last known list.
func (ls *lists) get(ctx context.Context, p product, haveFallback bool) ([]string, error) {
	l := ls.of(p.program)
	select {
	case l.lock <- struct{}{}:
		defer func() { <-l.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	life := listTTL
	if l.err != nil && !haveFallback {
		life = listRetry
	}
	if time.Since(l.asked) > life {
		versions, err := p.fetchList(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil:
			l.versions, l.err = versions, nil
		case len(l.versions) > 0:
		case errors.Is(err, ErrUnreachable):
			l.err = fmt.Errorf("list the releases of %s: %w", p.program, err)
		default:
			l.err = fmt.Errorf("%w: %w", errNoRelease, err)
		}
		l.asked = time.Now()
	}
	return l.versions, l.err
}

func (ls *lists) of(program string) *list {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.known == nil {
		ls.known = map[string]*list{}
	}
	if ls.known[program] == nil {
		ls.known[program] = &list{lock: make(chan struct{}, 1)}
	}
	return ls.known[program]
}
