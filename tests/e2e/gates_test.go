package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/tests/harness"
)

func (r *rig) writer(t *testing.T, name string) harness.User {
	t.Helper()
	user := r.Gitea.NewUser(t, name)
	r.repo.Grant(t, user, sdk.AccessModeWrite)
	return user
}

func askAs(t *testing.T, pull *harness.Pull, user harness.User, command string, texts ...string) {
	t.Helper()
	n := len(pull.Answers(t))
	pull.CommentAs(t, user, command)
	pull.Answer(t, n+1, texts...)
}

func TestPolicyChecks(t *testing.T) {
	long(t)
	harness.Tool(t, "conftest")
	owner := gitea().NewUser(t, "owner")
	r := configured(t, 3, fmt.Sprintf(`
policies:
  owners: {users: [%s, %s]}
  policy_sets:
  - {name: no-db, path: JOURNAL/policy, source: local, prevent_self_approve: true}
`, owner.Name, gitea().Author.Name), "--enable-policy-checks")
	r.repo.Grant(t, owner, sdk.AccessModeWrite)
	policy := r.journal.Path("policy")
	must(t, os.Mkdir(policy, 0o755))
	must(t, os.WriteFile(filepath.Join(policy, "main.rego"), []byte(`package main
deny contains "version 1 is forbidden" if input.resource_changes[_].change.after.triggers_replace == "1"
`), 0o644))
	harness.Start(t, r.Nodes...)

	files := r.journal.Project("db", "1")
	files["web/main.tf"] = r.journal.Project("web", "2")["web/main.tf"]
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "policy check failed for 1 project", "version 1 is forbidden", "`no-db` passed")
	contains(t, pull.AwaitStatus(t, pull.Head(t), "atlantis/policy_check", "failure"), "1/2")
	pull.Ask(t, "atoll apply", "Ran Apply for 1 of 2", "does not pass the policy set `no-db`")
	pull.Ask(t, "atoll approve_policies", "Nothing was approved")
	askAs(t, pull, r.writer(t, "other"), "atoll approve_policies", "Nothing was approved")

	r.Leader(t).Kill()
	askAs(t, pull, owner, "atoll approve_policies --policy-set no-db", "approved by `"+owner.Name)
	pull.AwaitStatus(t, pull.Head(t), "atlantis/policy_check", "success")
	pull.Ask(t, "atoll apply -d db", "| applied |")

	// A check that did not run is not a pass.
	must(t, os.RemoveAll(policy))
	pull.Push(t, r.journal.Project("web", "3"))
	pull.Answer(t, 7, "gave no result")
	pull.Ask(t, "atoll apply -d web", "Nothing was applied", "policy set `no-db`")
	equal(t, "journal", r.journal.Lines(), []string{"begin web 2", "end web 2", "begin db 1", "end db 1"})
}

func TestRequirements(t *testing.T) {
	long(t)
	r := startConfigured(t, 3, "repos: [{id: /.*/, apply_requirements: [approved, mergeable]}]")
	reviewer := r.writer(t, "reviewer")
	pull := r.planned(t, "feature", "db")
	refused := func(requirement string) {
		t.Helper()
		pull.Ask(t, "atoll apply", "Nothing was applied", "must first be "+requirement)
	}
	refused("approved")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "failure")
	pull.Dismiss(t, pull.Review(t, reviewer, sdk.ReviewStateApproved))
	refused("approved")
	pull.Review(t, reviewer, sdk.ReviewStateApproved)
	pull.Review(t, reviewer, sdk.ReviewStateRequestChanges)
	refused("approved")
	pull.Review(t, reviewer, sdk.ReviewStateApproved)
	pull.Retitle(t, "WIP: not yet")
	refused("mergeable")
	pull.Retitle(t, "ready")
	pull.Ask(t, "atoll apply", "| applied |")

	// A repository may not lower them unless the server says so.
	pull.Push(t, r.with("version: 3\nprojects: [{dir: db, apply_requirements: []}]"))
	pull.Answer(t, 7, "Nothing was planned", "allowed_overrides")
}

func TestDraftOnGiteaIsPlannedOnceItIsReady(t *testing.T) {
	long(t)
	r := prepare(t, harness.ClusterConfig{Size: 1})
	harness.Start(t, r.Nodes...)
	pull := r.repo.OpenDraft(t, "feature", r.journal.Project("db", "1"))
	pull.Ask(t, "atoll help", "atoll plan")
	r.AwaitIdle(t)
	equal(t, "runs of a draft", len(r.Runs(t)), 0)
	equal(t, "locks of a draft", r.Locks(t), nil)
	pull.Retitle(t, "Add a database")
	pull.Answer(t, 2, "| planned |")
}

func TestAutomergeAndNotices(t *testing.T) {
	long(t)
	notices := make(chan string, 16)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		notices <- req.URL.Path + " " + req.Header.Get("Authorization") + " " + string(body)
		_ = json.NewEncoder(w).Encode(map[string]bool{"ok": true})
	}))
	t.Cleanup(receiver.Close)
	flags := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(flags, []byte(strings.ReplaceAll(`
automerge: yes
slack-token: for-slack
slack-api-url: RECEIVER
webhook-http-headers: '{"Authorization": "for-http"}'
webhooks:
- {event: apply, kind: http, url: RECEIVER/applied, workspace-regex: ^prod$}
- {event: apply, kind: slack, channel: infra, workspace-regex: ^prod$, branch-regex: main}
`, "RECEIVER", receiver.URL)), 0o600))
	r := start(t, 3, "--config", flags)
	pull := r.repo.OpenPull(t, "feature", r.with(`
version: 3
projects:
- {dir: db}
- {dir: dns, workspace: prod, autoplan: {enabled: false}}
`, "db", "dns"))
	pull.Answer(t, 1, "Ran Plan for dir: `db`")
	pull.Ask(t, "atoll apply", "| applied |")
	pull.Ask(t, "atoll apply", "Already applied")
	r.AwaitIdle(t)
	equal(t, "merged with a project never planned", pull.Merged(t), false)

	pull.Ask(t, "atoll plan -d dns -w prod", "| planned |")
	r.Leader(t).Kill()
	pull.Ask(t, "atoll apply", "Atoll merges this pull request")
	pull.Answer(t, 6, "is merged", "Locks and plans are deleted")
	r.expectClean(t, pull)
	equal(t, "notices", len(notices), 2)
	contains(t, <-notices, "/applied for-http", `"Workspace":"prod"`, `"Directory":"dns"`, `"Success":true`, r.repo.URL[strings.LastIndex(r.repo.URL, "/"):]+".git")
	contains(t, <-notices, "/chat.postMessage Bearer for-slack", `"channel":"infra"`, "Apply succeeded")
}

func TestTeamsAndLabels(t *testing.T) {
	long(t)
	r := prepare(t, harness.ClusterConfig{Size: 1, Args: []string{
		"--gitea-team-allowlist", "sre:*, *:plan", "--disable-unlock-label", "frozen", "--disable-autoplan-label", "manual",
	}})
	r.repo = r.NewOrgRepo(t, nil)
	sre, dev := r.Gitea.NewUser(t, "sre"), r.Gitea.NewUser(t, "dev")
	r.repo.AddToTeam(t, "sre", sre)
	r.repo.AddToTeam(t, "dev", dev)
	r.repo.AddToTeam(t, "Owners", r.Gitea.Bot)
	r.Nodes[0].Env = append(r.Nodes[0].Env, "ATOLL_GITEA_TOKEN="+r.Gitea.NewToken(t, r.Gitea.Bot, append([]sdk.AccessTokenScope{"read:organization"}, harness.BotScopes...)...))
	harness.Start(t, r.Nodes...)

	pull := r.planned(t, "feature", "db")
	pull.Label(t, "frozen")
	pull.Label(t, "manual")
	askAs(t, pull, dev, "atoll apply", "Nothing was applied", "do not permit")
	askAs(t, pull, sre, "atoll unlock", "has the label")
	pull.Push(t, r.journal.Project("db", "2"))
	askAs(t, pull, sre, "atoll apply", "older head")
	askAs(t, pull, dev, "atoll plan", "| planned |")
	askAs(t, pull, sre, "atoll apply", "| applied |")
}

func TestTeamAuthzCommand(t *testing.T) {
	long(t)
	r := configured(t, 1, "team_authz: {command: JOURNAL/authz}")
	must(t, os.WriteFile(r.journal.Path("authz"), []byte(`#!/bin/sh
case "$1 $REPO_REL_PATH" in "apply vault" | unlock*) echo no ;; *) echo pass ;; esac
`), 0o755))
	harness.Start(t, r.Nodes...)
	pull := r.planned(t, "feature", "db", "vault")
	pull.Ask(t, "atoll unlock", "do not permit")
	pull.Ask(t, "atoll apply", "Ran Apply for 1 of 2", "on this project")
	equal(t, "journal", r.journal.Lines(), []string{"begin db 1", "end db 1"})
}

func TestPlansAreHeldToWhatCameAfterThem(t *testing.T) {
	r := startConfigured(t, 1, `
repos:
- {id: /.*/, plan_requirements: [approved], import_requirements: [approved]}
workflows: {default: {policy_check: {steps: [run: 'echo looks wrong; exit 1']}}}
`, "--allow-commands", "all", "--discard-approval-on-plan")
	r.repo.Grant(t, r.Gitea.Bot, sdk.AccessModeAdmin)
	reviewer := r.writer(t, "reviewer")
	pull := r.open(t, "feature", "db")
	pull.Answer(t, 1, "Nothing was planned", "must first be approved")
	equal(t, "locks", r.Locks(t), nil)
	pull.Review(t, reviewer, sdk.ReviewStateApproved)
	pull.Ask(t, "atoll plan", "| planned |")
	pull.Ask(t, "atoll state rm terraform_data.journal", "Nothing was removed", "must first be approved")

	n := r.Nodes[0]
	n.Stop(t)
	n.Launch(t, "--enable-policy-checks")
	n.AwaitReady(t)
	pull.Ask(t, "atoll apply", "Nothing was applied", "was not checked against the policy set `Custom`")
	pull.Review(t, reviewer, sdk.ReviewStateApproved)
	pull.Ask(t, "atoll plan", "against policy", "looks wrong")
	pull.Ask(t, "atoll apply", "Nothing was applied", "does not pass")
}
