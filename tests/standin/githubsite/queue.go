package githubsite

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// queueEntry is a pull request in the merge queue of the main branch.
type queueEntry struct {
	pull *model.Pull
	by   *model.Account
	// group joins the pull request and parent, which is the group before it or the branch.
	group, parent string
}

// Enqueue adds a pull request to the merge queue, as its author and whatever its checks say.
func (s *Site) Enqueue(p *standin.Pull) { s.Do(func() { s.hub.enqueue(p.Model, p.Model.Author) }) }

// Group returns the commit that the merge queue has made for a pull request, or "" if it is not queued.
func (s *Site) Group(p *standin.Pull) (commit string) {
	s.Do(func() {
		if e := s.hub.entryOf(p.Model); e != nil {
			commit = e.group
		}
	})
	return commit
}

// SetGroupStatus sets a status on a pull request's group, as CI would.
func (s *Site) SetGroupStatus(p *standin.Pull, context, state string) {
	s.Do(func() {
		p.Model.Repo.SetStatus(s.hub.entryOf(p.Model).group, model.Status{Context: context, State: state, Creator: p.Model.Author})
		s.hub.advanceQueue(p.Model.Repo)
	})
}

// Stack makes a stack of pull requests, the lowest first, and bases each on the one before.
func (s *Site) Stack(pulls ...*standin.Pull) {
	s.Do(func() {
		var stack []*model.Pull
		for _, p := range pulls {
			if len(stack) > 0 {
				p.Model.Retarget(p.Model.Author, stack[len(stack)-1].Branch)
			}
			stack = append(stack, p.Model)
		}
		for _, p := range stack {
			s.hub.stacks[p] = stack
		}
	})
}

func (h *hub) entryOf(p *model.Pull) *queueEntry {
	return first(h.queues[p.Repo], func(e *queueEntry) bool { return e.pull == p })
}

func (h *hub) enqueue(p *model.Pull, by *model.Account) {
	h.queues[p.Repo] = append(h.queues[p.Repo], &queueEntry{pull: p, by: by})
	h.makeGroups(p.Repo)
}

// makeGroups makes the groups that are missing, or whose parents have changed.
func (h *hub) makeGroups(r *model.Repo) {
	parent := r.Branches[model.MainBranch]
	for _, e := range h.queues[r] {
		if e.parent != parent {
			tree, _ := r.Git("merge-tree", "--write-tree", parent, e.pull.Head) // tests queue no conflicts
			e.parent = parent
			e.group, _ = r.Git("commit-tree", tree, "-m", fmt.Sprint("group ", h.world.NewID()), "-p", parent, "-p", e.pull.Head)
			branch := fmt.Sprintf("gh-readonly-queue/%s/pr-%d-%s", model.MainBranch, e.pull.Number, parent)
			h.world.Notify(model.Event{Kind: model.GroupMade, Actor: e.by, Repo: r, Pull: e.pull, Branch: branch})
		}
		parent = e.group
	}
}

func (h *hub) dequeue(e *queueEntry, reason string) {
	r := e.pull.Repo
	h.queues[r] = slices.DeleteFunc(h.queues[r], func(other *queueEntry) bool { return other == e })
	removal := model.Event{Kind: model.Dequeued, At: time.Now(), Actor: e.by, Repo: r, Pull: e.pull, Before: reason}
	e.pull.Timeline = append(e.pull.Timeline, removal)
	h.world.Notify(removal)
}

// advanceQueue throws out the pull requests whose groups fail a required check, and merges the first while its group passes.
func (h *hub) advanceQueue(r *model.Repo) {
	for _, e := range slices.Clone(h.queues[r]) {
		statuses, states := r.NewestStatuses(e.group), map[string]bool{}
		for _, name := range h.requiredChecks(e.pull) {
			states[statuses[name].State] = true
		}
		if states["failure"] {
			h.dequeue(e, "failed_checks")
			h.makeGroups(r)
		} else if h.queues[r][0] == e && !states[""] && !states["pending"] {
			h.dequeue(e, "merged")
			e.pull.BaseBranch = model.MainBranch
			_ = e.pull.MergeAs(e.by, e.group) // the group is on top of the branch
		}
	}
}

func (g graph) mergeQueue(r *model.Repo, branch string) any {
	if !g.rulesets[r].MergeQueue || branch != model.MainBranch {
		return nil
	}
	return object{"id": nodeID("MQ", r.ID), "entries": listOf(g.queues[r], g.queueEntry)}
}

func (g graph) queueEntry(e *queueEntry) object {
	return object{
		"position": slices.Index(g.queues[e.pull.Repo], e) + 1, "headCommit": object{"oid": e.group},
		"pullRequest": func(arguments) any { return g.pullRequest(e.pull) },
		"mergeQueue":  func(arguments) any { return g.mergeQueue(e.pull.Repo, model.MainBranch) },
	}
}

// addQueueFields adds what a pull request says of its place in the queue and in a stack.
func (g graph) addQueueFields(o object, p *model.Pull) {
	o["isInMergeQueue"], o["mergeQueueEntry"], o["stack"], o["stackEntry"] = false, nil, nil, nil
	if e := g.entryOf(p); e != nil {
		o["isInMergeQueue"], o["mergeQueueEntry"] = true, g.queueEntry(e)
	}
	if stack := g.stacks[p]; stack != nil {
		entry := func(p *model.Pull) object {
			return object{"position": slices.Index(stack, p) + 1, "pullRequest": func(arguments) any { return g.pullRequest(p) }}
		}
		o["stack"], o["stackEntry"] = object{"baseRefName": stack[0].BaseBranch, "entries": listOf(stack, entry)}, entry(p)
	}
}

func asyncResult(status, message string, more object) object {
	more["message"] = message
	return object{"status": status, "details": more}
}

// mergeAsync does its work at once, but tells the result only when asked again.
func (h *hub) mergeAsync(r *request) reply {
	var body struct {
		SHA    string
		Method model.Method `json:"merge_method"`
	}
	p := r.repo.Pull(r.number("pull_number"))
	switch {
	case p == nil || r.right(r.repo) < model.Write || h.old:
		return notFound
	case !r.decode(&body):
		return notJSON
	case p.Draft:
		return reply{http.StatusBadRequest, asyncResult("failed", "Pull request is a draft.", object{})}
	}
	pulls, result := []*model.Pull{p}, object(nil)
	if stack := h.stacks[p]; stack != nil {
		pulls = filter(stack[:slices.Index(stack, p)+1], func(p *model.Pull) bool { return p.Open })
	}
	for _, p := range pulls {
		if reason := h.whyNotMerge(p, body.Method); reason != "" {
			result = asyncResult("failed", reason, object{})
		}
	}
	for _, p := range pulls {
		if result["status"] != "failed" {
			result = h.mergeOrEnqueue(p, r.account, body.Method)
		}
	}
	id := fmt.Sprint(h.world.NewID())
	h.asyncResults[id] = result
	return reply{http.StatusAccepted, asyncResult("pending", "Merge request enqueued.", object{
		"uuid": id, "merge_method": "default", "merge_action": "default", "expected_head_sha": body.SHA,
	})}
}

func (h *hub) mergeOrEnqueue(p *model.Pull, by *model.Account, method model.Method) object {
	if h.rulesets[p.Repo].MergeQueue {
		h.enqueue(p, by)
		return asyncResult("enqueued", "Pull request is in the merge queue.", object{})
	}
	p.BaseBranch = h.rulesBranch(p)
	if err := p.Merge(by, method); err != nil {
		return asyncResult("failed", err.Error(), object{})
	}
	return asyncResult("merged", "Pull request was merged.", object{"sha": p.MergeCommit})
}

func (h *hub) getAsyncResult(r *request) reply {
	if result, ok := h.asyncResults[r.PathValue("uuid")]; ok {
		return reply{http.StatusOK, result}
	}
	return notFound
}

func (g graph) enqueuePull(id any) any {
	for _, r := range filter(g.world.Repos, func(r *model.Repo) bool { return g.right(r) >= model.Write }) {
		if p := first(r.Pulls, func(p *model.Pull) bool { return id == nodeID("PR", p.ID) }); p != nil {
			if reason := g.whyNotMerge(p, ""); reason != "" {
				return failure{"UNPROCESSABLE", reason}
			}
			g.enqueue(p, g.account)
			return object{"clientMutationId": nil}
		}
	}
	return noNode(id)
}
