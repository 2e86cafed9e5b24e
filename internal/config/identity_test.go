package config

import (
	"strings"
	"testing"
)

const identities = `
repos:
- id: /.*/
  allowed_overrides: [workflow]
  allow_custom_workflows: true
  identity: {audience: vault, aws: {plan: "arn:aws:iam::1:role/read", apply: "arn:aws:iam::1:role/write"}}
  MORE
workflows:
  prod:
    identity: {aws: {plan: "arn:aws:iam::2:role/read", apply: "arn:aws:iam::2:role/write"}}
`

// Guarantee: Runs are contained.
func TestRepositoryCannotChooseARole(t *testing.T) {
	const chooses = "projects: [{dir: a, workflow: prod}]\n"
	for name, c := range map[string]struct{ server, file, want string }{
		"the repository's role":              {"", "projects: [{dir: a}]", "1:role/write"},
		"the server chooses the workflow":    {"workflow: prod", "projects: [{dir: a}]", "2:role/write"},
		"the server lists the workflow":      {"allowed_workflows: [prod]", chooses, "2:role/write"},
		"any workflow is allowed":            {"", chooses, "atlantis.yaml:2"},
		"its own workflow has the same name": {"workflow: prod", chooses + "workflows: {prod: {}}", "1:role/write"},
		"on its own workflow":                {"", "workflows: {w: {identity: {audience: a}}}", "unknown key"},
		"on a project":                       {"", "projects: [{dir: a, identity: {audience: a}}]", "unknown key"},
	} {
		server := must(ParseServer("repos.yaml", []byte(strings.Replace(identities, "MORE", c.server, 1)), Defaults{}))(t)
		repo, err := server.Guesses("")[0].Parse("atlantis.yaml", []byte("version: 3\n"+c.file), Tree{})
		if err != nil {
			if !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: %v, want %s", name, err, c.want)
			}
		} else if got := repo.Projects()[0].Identity; !strings.HasSuffix(got.AWS.Apply, c.want) || got.Audience != "vault" {
			t.Errorf("%s: the identity is %+v, want %s", name, got, c.want)
		}
	}
}

func TestIdentityMistakes(t *testing.T) {
	for identity, want := range map[string]string{
		`{aws: {plan: "arn:aws:iam::1:role/read"}}`:      `"apply" is required`,
		`{aws: {plan: read, apply: write}}`:              "expected a role such as",
		`{gcp: {plan: a@b, apply: a@b, provider: pool}}`: "workloadIdentityPools",
		`{azure: {plan: a, apply: b}}`:                   `"tenant" is required`,
	} {
		_, err := ParseServer("repos.yaml", []byte("repos:\n- id: /.*/\n  identity: "+identity), Defaults{})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "repos.yaml:3") {
			t.Errorf("%s: %v, want %s", identity, err, want)
		}
	}
}
