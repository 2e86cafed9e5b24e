package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api"
	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/identity"
)

// issuer reads the flags that make Atoll an OpenID Connect issuer. repos is nil if it has a mistake.
func (s *settings) issuer(repos *config.Server) api.Issuer {
	issuer := api.Issuer{URL: s.url("identity-issuer"), Rotation: s.Duration("identity-key-rotation")}
	s.require(issuer.Rotation == 0 || issuer.Rotation >= 2*identity.Overlap, "identity-key-rotation", "must be 0, or at least 48h")
	if issuer.URL == "" {
		s.require(repos == nil || !repos.UsesIdentity(), "identity-issuer", "is required, since the server's config has an identity")
		return api.Issuer{}
	}
	if u, err := url.Parse(issuer.URL); err == nil {
		s.require(u.User == nil && !strings.ContainsAny(issuer.URL, "?#"), "identity-issuer", "must have no user, query or fragment")
		if u.Scheme != "https" || u.Port() != "" {
			s.warn("the clouds trust an --identity-issuer only if it is https and has no port")
		}
	}
	return issuer
}

func identityCommand() *cli.Command {
	return &cli.Command{Name: "identity", Usage: "manage the keys that sign the tokens of runs", Subcommands: []*cli.Command{
		showCommand("show", "show the issuer and its signing keys", (*client.Client).Identity, showIdentity),
		adminCommand("rotate", "", "publish a new signing key", rotateKey,
			&cli.DurationFlag{Name: "after", Value: identity.Overlap, Usage: "the `DURATION` for which it is published before it signs"},
			&cli.BoolFlag{Name: "revoke", Usage: "remove all other keys and sign at once, for when a key has leaked", DisableDefaultText: true},
			yesFlag(), jsonFlag()),
		adminCommand("export", "DIR", "write the two public documents below DIR, to be served at the issuer's URL", exportIdentity),
	}}
}

func showIdentity(t *table, id wire.Identity) {
	t.row("Issuer: " + cmp.Or(id.Issuer, "none, since the node has no --identity-issuer"))
	t.row("KEY", "STATE", "PUBLISHED", "SIGNS FROM")
	for _, k := range id.Keys {
		t.row(k.ID, k.State, when(k.Published), when(k.SignsFrom))
	}
}

func rotateKey(c *cli.Context, api *client.Client) error {
	req := wire.RotateKey{AfterSeconds: new(c.Duration("after").Seconds()), Revoke: c.Bool("revoke")}
	if req.Revoke && c.IsSet("after") {
		return usagef("--revoke signs with the new key at once, so it cannot go with --after")
	} else if req.Revoke {
		if err := confirm(c, "Runs may fail to log in until the clouds have fetched the new key. Revoke all signing keys?"); err != nil {
			return err
		}
	}
	id, err := api.RotateKey(c.Context, req)
	return present(c, id, err, showIdentity)
}

func exportIdentity(c *cli.Context, api *client.Client) error {
	id, err := api.Identity(c.Context) // which also makes the node catch up
	if err != nil {
		return err
	}
	documents, err := api.IdentityDocuments(c.Context)
	if err != nil {
		return err
	}
	for path, document := range documents {
		path = filepath.Join(c.Args().First(), filepath.FromSlash(path))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, append(document, '\n'), 0o644)); err != nil {
			return err
		}
	}
	if id.RotationSeconds > 0 {
		_, _ = fmt.Fprintln(c.App.ErrWriter, "Keys rotate, and a new one signs a day after it is published. Export at least twice a day, or set --identity-key-rotation=0.")
	}
	return nil
}
