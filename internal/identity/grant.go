package identity

import (
	"cmp"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/disk"
)

// tokenFile holds the run's own token.
const tokenFile = "identity-token"

// Grant is the identity of one run. It is saved with the run, so that a
// restarted server can renew the tokens.
type Grant struct {
	Issuer   string          `json:"issuer"`
	Run      Run             `json:"run"`
	Identity config.Identity `json:"identity"`
	// Dir is where the files go.
	Dir string `json:"dir"`
	// Key is the key that signed when the run was prepared.
	Key fsm.SigningKey `json:"key"`
}

// setup is what one verifier's clients need.
type setup struct {
	tokenFile, subject, audience string
	// files are other files, by path.
	files map[string][]byte
	env   []string
	// rivals are the variables that would win over env.
	rivals []string
}

func (g Grant) path(name string) string { return filepath.Join(g.Dir, name) }

func (g Grant) role(roles config.Roles) string {
	if g.Run.changesState() {
		return roles.Apply
	}
	return roles.Plan
}

func (g Grant) setups() []setup {
	own := g.path(tokenFile)
	setups := []setup{{
		tokenFile: own, subject: g.Run.subject(), audience: cmp.Or(g.Identity.Audience, g.Issuer), env: []string{"ATOLL_IDENTITY_TOKEN_FILE=" + own},
	}}
	if g.Identity.AWS.Plan != "" {
		setups = append(setups, g.aws())
	}
	if g.Identity.GCP.Plan != "" {
		setups = append(setups, g.gcp())
	}
	if g.Identity.Azure.Plan != "" {
		setups = append(setups, g.azure())
	}
	return setups
}

// Env returns environ with the run's variables, and without the credentials that would win over its roles.
func (g Grant) Env(environ []string) []string {
	env := slices.Clone(environ)
	for _, s := range g.setups() {
		env = slices.DeleteFunc(env, func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return slices.Contains(s.rivals, name) || slices.ContainsFunc(s.env, func(own string) bool { return strings.HasPrefix(own, name+"=") })
		})
		env = append(env, s.env...)
	}
	return env
}

// Written reports whether the run has been given a token.
func (g Grant) Written() bool {
	_, err := os.Stat(g.path(tokenFile))
	return err == nil
}

// Write signs new tokens, and replaces the run's files.
func (g Grant) Write(keyID string, key *rsa.PrivateKey, now time.Time) error {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: jose.JSONWebKey{Key: key, KeyID: keyID}}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	for _, s := range g.setups() {
		claims, _ := json.Marshal(g.Run.claims(g.Issuer, s.subject, s.audience, now)) // plain data
		signed, err := signer.Sign(claims)
		if err != nil {
			return fmt.Errorf("sign a token: %w", err)
		}
		token, err := signed.CompactSerialize()
		if err != nil {
			return fmt.Errorf("sign a token: %w", err)
		}
		files[s.tokenFile] = []byte(token)
		maps.Copy(files, s.files)
	}
	if err := os.MkdirAll(g.Dir, 0o700); err != nil {
		return err
	}
	for path, content := range files {
		if err := disk.WriteFile(path, content); err != nil {
			return err
		}
	}
	return nil
}
