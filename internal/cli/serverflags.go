package cli

import (
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/store"
)

func serverFlags() []cli.Flag {
	host, _ := os.Hostname()
	s := &flagSet{section: "Node"}
	s.text("config", "", "a YAML `FILE` whose keys are these flags; flags and variables beat it")
	s.text("node-name", host, "the `NAME` that people see")
	s.text("data-dir", defaultDataDir, "the `DIR` for everything that the node stores")
	s.text("work-dir", "", "the `DIR` where runs execute, the same path on every node (default: work in the data dir)")
	s.text("listen-addr", "", "the `IP` for both ports (default: all)")
	s.text("port", "4141", "the HTTP `PORT`")
	s.secret("api-secret", "the bearer `TOKEN` of the admin API (default: one that the node makes)")
	s.text("atoll-url", "", "the base `URL` of links in comments and statuses", "atlantis-url")
	s.text("ssl-cert-file", "", "the `FILE` of a certificate for the HTTP port, which is read again when it changes")
	s.text("ssl-key-file", "", "the `FILE` of its key")
	s.text("log-level", "info", "the `LEVEL`: debug, info, warn or error")
	s.text("log-format", "text", "the `FORMAT`: text or json")

	s.section = "Web UI"
	s.text("web-username", "atlantis", "the `NAME` of an admin's account")
	s.secret("web-password", "its `PASSWORD`; without one there is no such account")
	s.toggle("web-basic-auth", true, "let that account log in")
	s.text("oidc-issuer", "", "the `URL` of an OpenID Connect provider to log in with")
	s.text("oidc-client-id", "", "Atoll's client `ID` there, whose redirect URL is --atoll-url and /login/oidc/callback")
	s.secret("oidc-client-secret", "that client's `SECRET`, unless it is a public one")
	s.text("oidc-scopes", "profile,email", "comma-separated `SCOPES` to ask for besides openid; unless you set it, groups is added if the provider lists that scope")
	s.text("oidc-groups-claim", "groups", "the `CLAIM` that lists a user's groups")
	s.text("oidc-admin-groups", "", "comma-separated `GROUPS` whose members are admins")
	s.text("oidc-read-only-groups", "", "comma-separated `GROUPS` whose members may look; anybody else is refused")

	s.section = "Identity"
	s.text("identity-issuer", "", "the public `URL` under which Atoll signs an OpenID Connect token for each run (default: no tokens)")
	s.duration("identity-key-rotation", 90*24*time.Hour, "the `DURATION` between new signing keys; with 0, only atoll identity rotate makes one")

	s.section = "Cluster"
	s.text("join", "", "comma-separated `HOST:PORT`s of peers, which may include this node (default: a single node)")
	s.number("bootstrap-expect", 0, "the `NUMBER` of founding voters, 3 or 5; other nodes leave it out")
	s.secret("cluster-key", "the `KEY` from atoll keygen; of a comma-separated list, the first is used and all are accepted")
	s.text("cluster-port", "4142", "the peer `PORT`, TCP and UDP")
	s.text("advertise-addr", "", "the `HOST` or HOST:PORT that peers use (default: detected)")
	s.duration("node-timeout", 30*time.Second, "the `DURATION` of silence, such as 45s, after which a node's runs count as lost")
	s.number("snapshot-threshold", store.DefaultSnapshotThreshold, "the `NUMBER` of log entries between snapshots, and kept behind one")
	s.number("max-format", int(fsm.MaxFormat), "the newest `FORMAT` that this node offers; a lower one holds the cluster back, so that nodes can still be rolled back")
	s.text("zone", "", "the `NAME` of what fails together with this node; voters are spread over zones")
	s.toggle("never-vote", false, "take runs, but never become a voter: for nodes that come and go")
	s.duration("dead-node-timeout", time.Hour, "the `DURATION` of silence after which a member is removed")
	s.duration("drain-timeout", time.Hour, "the `DURATION` for which SIGTERM lets applies finish, before it interrupts them")
	s.duration("shutdown-delay", 0, "the `DURATION` for which /healthz fails before the HTTP port closes, for load balancers")

	s.section = "Maintenance"
	s.text("maintenance-config", "", "the `FILE` of restart groups and their checks")
	s.secret("fleetlock-token", "the `SECRET` in the FleetLock URL (default: no FleetLock)")
	s.text("fleetlock-id", "", "the `ID` that this machine's FleetLock client sends, if it is not the node's name (default: Zincati's, derived from /etc/machine-id)")

	s.section = "GitHub"
	s.text("gh-hostname", "github.com", "the `HOST`: github.com, NAME.ghe.com or an Enterprise Server")
	s.text("gh-user", "", "the `LOGIN` of the token's account")
	s.text("gh-token", "", "that account's `TOKEN`")
	s.text("gh-token-file", "", "read --gh-token from this `FILE`, at every use")
	s.number("gh-app-id", 0, "the `ID` of an App, in place of a token")
	s.secret("gh-app-key", "the App's private `KEY`")
	s.text("gh-app-slug", "", "the App's `SLUG`")
	s.number("gh-app-installation-id", 0, "the `ID` of the only installation to use (default: each repository's)")
	s.secret("gh-webhook-secret", "the `SECRET` that signs webhooks")
	s.text("gh-team-allowlist", "", "`PAIRS` such as sre:*,*:plan, of a team and a command that it may give")
	s.toggle("gh-allow-mergeable-bypass-apply", false, "let the requirement mergeable overlook a required apply status")
	s.toggle("gh-ration-writes", false, "keep to github.com's limits on writes on an Enterprise Server too")
	s.text("ignore-vcs-status-names", "", "comma-separated `PREFIXES` of more statuses that it overlooks, on GitLab too")

	s.section = "GitLab"
	s.text("gitlab-hostname", "gitlab.com", "the `HOST`, or a URL with a path")
	s.text("gitlab-user", "", "the `LOGIN` of the token's account")
	s.secret("gitlab-token", "a `TOKEN` with the scope api")
	s.secret("gitlab-webhook-secret", "the webhooks' `SECRET` token, or their signing token")
	s.text("gitlab-group-allowlist", "", "`PAIRS` such as ops/sre:*,*:plan, of a group and a command that it may give")

	s.section = "Gitea"
	s.text("gitea-base-url", "", "Gitea's `URL` (default: https://gitea.com, if --repo-allowlist names that host)")
	s.text("gitea-user", "", "the `LOGIN` of the token's account")
	s.secret("gitea-token", "a `TOKEN` with the scopes write:issue and write:repository, and read:user unless --gitea-user is its account")
	s.secret("gitea-webhook-secret", "the `SECRET` that signs webhooks")
	s.number("gitea-page-size", 50, "the `NUMBER` of items asked for at once")
	s.text("gitea-team-allowlist", "", "`PAIRS` such as sre:*,*:plan, of a team and a command that it may give")

	s.section = "Repositories"
	s.text("repo-allowlist", "", "comma-separated `RULES` such as gitea.example.com/ops/*; a leading ! excludes")
	s.text("repo-config", "", "the `FILE` repos.yaml")
	s.text("repo-config-json", "", "the same, as `JSON`")
	s.duration("catch-up-interval", 5*time.Minute, "the `DURATION` between checks of the forge for missed events")
	s.toggle("allow-draft-prs", false, "autoplan drafts")
	s.toggle("allow-fork-prs", false, "run the code of forks, with this server's credentials")
	s.text("checkout-strategy", "branch", "the `STRATEGY`: branch, or merge to take in the base branch")
	s.toggle("write-git-creds", false, "let a run's git reach its forge as Atoll, for private modules")

	s.section = "Projects"
	s.text("autodiscover-mode", "auto", "the `MODE` of discovery: auto, enabled or disabled")
	s.text("autoplan-file-list", "", "comma-separated `PATTERNS` of the files that discovery looks for (default: Terraform's)")
	s.toggle("autoplan-modules", true, "plan the projects that use a changed module or file. If you set it to true yourself, that also goes for projects with when_modified")
	s.text("autoplan-modules-from-projects", "", "comma-separated `PATTERNS` of the files whose projects count for that")
	s.toggle("include-git-untracked-files", false, "count the files that pre hooks generate as changed")
	s.toggle("restrict-file-list", false, "refuse to plan what the pull request does not change")
	s.toggle("disable-autoplan", false, "plan only when a comment asks")
	s.text("disable-autoplan-label", "", "the `LABEL` that does so for one pull request")
	s.toggle("disable-repo-locking", false, "lock no projects")
	s.toggle("parallel-plan", true, "plan a command's projects at once")
	s.toggle("parallel-apply", false, "apply a command's projects at once")
	s.number("parallel-pool-size", 0, "the greatest `NUMBER` of one command's runs at once (default: as many as there are slots)")
	s.toggle("fail-on-pre-workflow-hook-error", true, "end a command whose pre hook fails")
	s.toggle("enable-policy-checks", false, "check plans against the policies of repos.yaml")
	s.toggle("discard-approval-on-plan", false, "dismiss approvals when a comment asks for a plan")
	s.toggle("automerge", false, "merge a pull request once all its projects are applied")
	s.text("automerge-method", "", "the `METHOD`: merge, rebase or squash (default: the repository's)")
	s.text("disable-automerge-label", "", "the `LABEL` that keeps a pull request from that")

	s.section = "Commands"
	s.text("executable-name", "", "the `WORD` that starts a comment command (default: atoll or atlantis)")
	s.text("allow-commands", comment.DefaultAllowed, "comma-separated `COMMANDS`; there are also import, state and all")
	s.toggle("require-write-access", true, "take commands only from people who may push")
	s.text("trusted-bots", "", "comma-separated `LOGINS` that may give commands without write access; with several forges, write HOST/LOGIN")
	s.toggle("enable-regexp-cmd", false, "read -p as a regular expression")
	s.toggle("disable-apply-all", false, "refuse an apply that names no project")
	s.toggle("disable-global-apply-lock", false, "refuse to set the global apply lock")
	s.text("disable-unlock-label", "", "the `LABEL` that keeps a pull request from being unlocked")
	s.text("blocked-extra-args", comment.DefaultBlockedArgs, "comma-separated `ARGUMENTS` that may not follow --")
	s.text("var-file-allowlist", "", "comma-separated `DIRS` outside a project that -var-file may name in a comment")

	s.section = "Answers"
	s.text("vcs-status-name", "atlantis", "the `PREFIX` of commit statuses")
	s.toggle("pending-apply-status", false, "set the apply status to pending as soon as there is something to apply")
	s.text("emoji-reaction", "", "the `EMOJI`, such as eyes, that acknowledges a command")
	s.toggle("hide-prev-plan-comments", false, "hide a plan's comment when another replaces it")
	s.toggle("hide-unchanged-plan-comments", false, "leave out the output of plans without changes")
	s.toggle("enable-diff-markdown-format", false, "colour nested changes too")
	s.toggle("disable-markdown-folding", false, "show every output open")
	s.toggle("quiet-policy-checks", false, "leave out the policy checks that passed")
	s.toggle("silence-no-projects", false, "leave a command that selects no project unanswered")
	s.toggle("silence-vcs-status-no-plans", false, "set no status for an autoplan of no project")
	s.toggle("silence-vcs-status-no-projects", false, "nor for a command that --silence-no-projects leaves unanswered")
	s.toggle("silence-allowlist-errors", false, "leave repositories outside the allowlist unanswered")
	s.toggle("silence-fork-pr-errors", false, "leave forks unanswered")
	s.secret("slack-token", "the `TOKEN` for the Slack notices under webhooks in --config")
	s.text("slack-api-url", "https://slack.com/api", "the `URL` that they go to")
	s.secret("webhook-http-headers", "a `JSON` object with headers for the HTTP notices there")

	s.section = "Runs"
	s.text("default-tf-distribution", "terraform", "the `TOOL` that plans and applies: terraform or opentofu", "tf-distribution")
	s.text("default-tf-version", "", "the `VERSION` for projects that name none (default: the one on the PATH)")
	s.toggle("tf-download", true, "download the versions that projects need")
	s.text("tf-download-url", "", "the `URL` of a mirror of Terraform or OpenTofu (default: the makers')")
	s.text("conftest-download-url", "", "the `URL` of a mirror of conftest (default: the makers')")
	s.toggle("use-tf-plugin-cache", true, "keep downloaded providers for later runs on this node")
	s.number("provider-cache-size", 10240, "the `MiB` of providers that are kept")
	s.secret("tfe-token", "the `TOKEN` that runs use for Terraform Cloud's state and registry")
	s.text("tfe-hostname", "app.terraform.io", "the `HOST` that it is for")
	s.number("run-slots", defaultMaxRuns(), "the `NUMBER` of runs at once on this node; with 0 it executes nothing")
	s.list("node-label", "a `KEY=VALUE` for node_selector in repos.yaml; repeat it, or use commas")
	s.toggle("node-reserved", false, "take only runs whose selector names one of this node's labels")
	s.text("sandbox", "on", "the `MODE`: on, or off to let runs reach all that Atoll's user can")
	s.list("sandbox-read", "a hidden `PATH` that runs may read; repeat it, or use commas")
	s.list("sandbox-write", "a `PATH` that runs may write, and so share; repeat it, or use commas")
	s.number("min-free-disk", 256, "the free `MiB` below which the node takes no runs; below half of it, plans are killed")
	s.duration("janitor-interval", 10*time.Minute, "the `DURATION` between removals of unused checkouts, mirrors and blobs")

	// For tests of skew and retention.
	s.flags = append(s.flags, &cli.DurationFlag{Name: "clock-offset", Hidden: true, EnvVars: envVars("clock-offset")})
	return append(s.flags, legacyFlags()...)
}
