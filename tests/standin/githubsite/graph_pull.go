package githubsite

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll/atoll/tests/standin/model"
)

func pullState(p *model.Pull) string {
	switch {
	case p.Open:
		return "OPEN"
	case p.Merged:
		return "MERGED"
	}
	return "CLOSED"
}

var timelineTypes = map[model.EventKind]struct{ filter, name string }{
	model.Retargeted:  {"BASE_REF_CHANGED_EVENT", "BaseRefChangedEvent"},
	model.Reopened:    {"REOPENED_EVENT", "ReopenedEvent"},
	model.Readied:     {"READY_FOR_REVIEW_EVENT", "ReadyForReviewEvent"},
	model.Labelled:    {"LABELED_EVENT", "LabeledEvent"},
	model.ForcePushed: {"HEAD_REF_FORCE_PUSHED_EVENT", "HeadRefForcePushedEvent"},
	model.Dequeued:    {"REMOVED_FROM_MERGE_QUEUE_EVENT", "RemovedFromMergeQueueEvent"},
	model.Commented:   {"ISSUE_COMMENT", "IssueComment"},
}

func (g graph) pullRequest(p *model.Pull) object {
	var source any
	if !p.Source.Deleted {
		source = object{"nameWithOwner": p.Source.FullName()}
	}
	var mergedAt, mergeCommit, mergedBy any
	if p.Merged {
		mergedAt, mergeCommit, mergedBy = stamp(p.MergedAt), object{"oid": p.MergeCommit}, actor(p.MergedBy)
	}
	o := object{
		"mergedAt": mergedAt, "mergeCommit": mergeCommit, "mergedBy": mergedBy,
		"id": nodeID("PR", p.ID), "number": p.Number, "url": g.PullURL(p), "title": p.Title, "state": pullState(p), "isDraft": p.Draft,
		"author": actor(p.Author), "createdAt": stamp(p.Created), "updatedAt": stamp(p.Updated),
		"isCrossRepository": p.Source != p.Repo, "headRepository": source,
		"headRefName": p.Branch, "headRefOid": p.ShownHead(), "headRef": g.ref(p.Source, p.Branch),
		"baseRefName": p.BaseBranch, "baseRefOid": p.FirstBase, "baseRef": g.ref(p.Repo, p.BaseBranch),
		"repository":       func(arguments) any { return g.repository(p.Repo) },
		"labels":           listOf(p.Labels, func(name string) object { return object{"name": name} }),
		"comments":         listOf(p.Comments(), g.issueComment),
		"commits":          listOf([]*model.Pull{p}, lastCommit),
		"mergeable":        func(arguments) any { mergeable, _ := g.verdict(p); return mergeable },
		"mergeStateStatus": func(arguments) any { _, state := g.verdict(p); return state },
		"reviewDecision":   reviewDecision(p),
		"reviewThreads":    listOf(g.threads[p], func(resolved bool) object { return object{"isResolved": resolved} }),
		"reviews": func(args arguments) any {
			listed := filter(p.Reviews, func(r *model.Review) bool { return args.admits("states", reviewState(r)) })
			return connection(args, listed, func(r *model.Review) object {
				return object{
					"id": nodeID("PRR", r.ID), "state": reviewState(r), "commit": object{"oid": reviewedCommit(p, r)}, "submittedAt": stamp(r.Submitted),
					"author": actor(r.Author), "authorCanPushToRepository": p.Repo.Right(r.Author) >= model.Write,
				}
			})
		},
		"statusCheckRollup": func(arguments) any { return g.rollup(p) },
		"timelineItems": func(args arguments) any {
			since, _ := time.Parse(time.RFC3339, args.text("since")) // without it, all are listed
			return connection(args, filter(p.Timeline, func(e model.Event) bool {
				kind, shown := timelineTypes[e.Kind]
				return shown && args.admits("itemTypes", kind.filter) && !e.At.Before(since)
			}), func(e model.Event) object {
				return object{"__typename": timelineTypes[e.Kind].name, "createdAt": stamp(e.At), "reason": e.Before}
			})
		},
	}
	g.addQueueFields(o, p)
	return o
}

// reviewedCommit moves with a force-push.
func reviewedCommit(p *model.Pull, r *model.Review) string {
	if slices.ContainsFunc(p.Timeline, func(e model.Event) bool { return e.Kind == model.ForcePushed && e.At.After(r.Submitted) }) {
		return p.Head
	}
	return r.Commit
}

func lastCommit(p *model.Pull) object {
	date, err := p.Repo.Git("show", "--no-patch", "--format=%cI", p.Head)
	if err != nil {
		return object{"commit": failure{"INTERNAL", err.Error()}}
	}
	return object{"commit": object{"committedDate": date}}
}

func (g graph) issueComment(c *model.Comment) object {
	return object{
		"__typename": "IssueComment", "id": nodeID("IC", c.ID), "fullDatabaseId": strconv.FormatInt(c.ID, 10),
		"author": actor(c.Author), "viewerDidAuthor": c.Author == g.account, "body": c.Body,
		"createdAt": stamp(c.Created), "lastEditedAt": stamp(c.Edited), "isMinimized": c.Hidden,
	}
}

func reviewState(r *model.Review) string {
	if r.Dismissed {
		return "DISMISSED"
	}
	return map[model.Opinion]string{model.Approve: "APPROVED", model.RequestChanges: "CHANGES_REQUESTED", model.Remark: "COMMENTED"}[r.Opinion]
}

// reviewDecision knows nothing of rulesets.
func reviewDecision(p *model.Pull) any {
	needed := p.Repo.Protections[p.BaseBranch].Approvals
	switch approvals, objections := p.Standing(); {
	case needed == 0:
		return nil
	case objections > 0:
		return "CHANGES_REQUESTED"
	case approvals < needed:
		return "REVIEW_REQUIRED"
	}
	return "APPROVED"
}

const actionsAppID = 15368

func (g graph) rollup(p *model.Pull) any {
	var contexts []object
	required, statuses := slices.Concat(g.requiredChecks(p), g.rulesets[p.Repo].Evaluated), p.Repo.NewestStatuses(p.Head)
	for _, name := range slices.Sorted(maps.Keys(statuses)) {
		contexts = append(contexts, object{
			"__typename": "StatusContext", "context": name, "state": strings.ToUpper(statuses[name].State), "isRequired": slices.Contains(required, name),
		})
	}
	for _, run := range g.checkRuns[p.Head] {
		suite := object{"conclusion": orNull(run.suiteConclusion()), "app": object{"databaseId": actionsAppID}, "workflowRun": nil}
		if w := run.Workflow; w.Repo != nil {
			suite["workflowRun"] = g.guard("actions=read", object{"createdAt": stamp(run.started), "file": object{
				"path": w.Path, "repositoryName": w.Repo.FullName(), "repositoryFileUrl": w.Repo.URL + "/blob/" + w.Commit + "/" + w.Path,
			}})
		}
		if run.PrivateApp {
			suite["app"] = failure{"FORBIDDEN", g.inaccessible()}
		}
		contexts = append(contexts, object{
			"__typename": "CheckRun", "name": run.Name, "conclusion": orNull(run.Conclusion), "startedAt": stamp(run.started),
			"isRequired": slices.Contains(required, run.Name),
			"checkSuite": suite,
		})
	}
	if contexts == nil {
		return nil
	}
	return g.guard("checks=read", object{"contexts": listOf(contexts, itself)})
}
