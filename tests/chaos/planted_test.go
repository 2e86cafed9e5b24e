package chaos

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

const (
	planA = "plan-a0n0v0-2026-01-01T00:00:00Z"
	planB = "plan-a0n0v0-2026-01-01T00:00:09Z"
)

const keptName = "host/o/r:" + keptDir + "/terraform.tfstate"

func written(serial uint64) stateContent {
	return stateContent{Digest: fmt.Sprint("d", serial), Serial: serial, Lineage: "l", Step: int(serial)}
}

// sound is the evidence of a small run in which every promise was kept.
func sound() evidence {
	return evidence{
		Pulls: []pullEvidence{{
			Number: 1, Closed: true, Heads: []string{"c1"},
			Commands: []comment{{ID: 11, Body: "apply"}, {ID: 13, Body: "plan"}, {ID: 15, Body: "apply"}},
			Answers: []comment{
				{ID: 10, Body: "Ran Plan " + planA + " <!-- m1 -->"},
				{ID: 12, Body: "Ran Apply " + planA + " <!-- m2-answers-11 -->"},
				{ID: 14, Body: "Ran Plan " + planB + " <!-- m3-answers-13 -->"},
				{ID: 16, Body: "Ran Apply, interrupted <!-- m4-answers-15 -->"},
			},
			Statuses: map[string]map[string]harness.Status{"c1": {"atlantis/plan": {State: "success"}, "atlantis/apply": {State: "success"}}},
		}, {
			Number: 2, Heads: []string{"c2"}, Statuses: map[string]map[string]harness.Status{"c2": {"atlantis/plan": {State: "success"}}},
			Answers: []comment{{Body: `Ran Plan + input = "step1"`}, {Body: "Ran Apply " + keptDir + " | applied | <!-- m5-answers-21 -->"}},
		}, {
			Number: 3, Heads: []string{"c3"}, Statuses: map[string]map[string]harness.Status{"c3": {"atlantis/plan": {State: "success"}}},
			Answers: []comment{{Body: `Ran Plan ~ input = "step1" -> "step2"`}},
		}},
		States: map[string][]stateContent{"s": {written(1), written(2)}, keptName: {written(1)}},
		StateOps: []stateOp{
			{State: "s", Method: "LOCK", Lock: "a", Call: 0, Return: 1, Result: granted},
			{State: "s", Method: "LOCK", Lock: "b", Call: 2, Return: 3, Result: denied},
			{State: "s", Method: "POST", Lock: "a", Content: written(1), Call: 4, Return: 5, Result: granted},
			{State: "s", Method: "UNLOCK", Lock: "a", Call: 6, Return: 7, Result: unknown},
			{State: "s", Method: "LOCK", Lock: "b", Call: 8, Return: 9, Result: granted},
			{State: "s", Method: "GET", Content: written(1), Call: 10, Return: 11, Result: granted},
			{State: "s", Method: "POST", Lock: "b", Content: written(2), Call: 12, Return: 13, Result: unknown},
			{State: "s", Method: "LOCK", Lock: "c", Call: 14, Return: 15, Result: unknown},
		},
		Journal:    []string{"begin db " + planA, "end db " + planA, "begin db " + planB, "tick db " + planB},
		Trespasses: []string{"denied ls mirrors"}, Sandboxed: true,
		Posted:   map[string][]int64{"m1": {10}},
		Runs:     []wire.Run{{ID: "3", Kind: "apply", State: "succeeded", Project: wire.Project{Dir: "db"}}, {ID: "6", Job: "4", Kind: "apply", State: "interrupted", Attempt: 1}},
		Stops:    []stop{{Pull: 1, Jobs: []string{"4"}, Started: []string{"6"}}},
		BadParts: []badPart{{Fault: "frozen disk", Served: true}},
		Rescued:  map[string]string{"3": `{"input": "` + planA + `"}`},
		Merged:   []string{"waits"}, Projects: []wire.ProjectRecord{{Project: wire.Project{Dir: "waits"}, State: "unapplied"}},
		Killed:   []string{"6"},
		Logs:     map[string]string{"node1": "node ready\n"},
		Replicas: map[string]replica{"node1": {Format: int(fsm.MaxFormat), Agrees: true}},
		Leases: []leaseOp{
			{Kind: "acquire", Holder: "a", Call: 0, Return: 1, Result: granted, SeenHolder: "a", SeenToken: 5},
			{Kind: "wait", Holder: "b", Call: 2, Return: 3, Result: unknown},
			{Kind: "release", Token: 5, Call: 4, Return: 5, Result: granted},
			{Kind: "get", Call: 6, Return: 7, Result: granted, SeenHolder: "b", SeenToken: 8},
			{Kind: "renew", Token: 5, Call: 8, Return: 9, Result: denied},
		},
	}
}

func TestCheckersCatchPlantedViolations(t *testing.T) {
	checkAll := func(e evidence) (all []string) {
		for _, check := range checkers {
			all = append(all, check(e)...)
		}
		return all
	}
	if v := checkAll(sound()); len(v) > 0 {
		t.Fatalf("sound evidence was faulted: %v", v)
	}
	pending := harness.Status{State: "pending"}
	for name, tc := range map[string]struct {
		plant func(e *evidence, p *pullEvidence)
		want  string
	}{
		"lost command": {func(_ *evidence, p *pullEvidence) { p.Commands = append(p.Commands, comment{ID: 17, Body: "help"}) }, "has 0 answers"},
		"repeated command": {func(_ *evidence, p *pullEvidence) {
			p.Answers = append(p.Answers, comment{ID: 17, Body: "<!-- m5-answers-13 -->"})
		}, "has 2 answers"},
		"lost push":             {func(_ *evidence, p *pullEvidence) { p.Heads = append(p.Heads, "c2") }, "never planned"},
		"lost close":            {func(e *evidence, _ *pullEvidence) { e.Locks = []wire.Lock{{Waiters: []int64{1}}} }, "is closed"},
		"given up":              {func(e *evidence, _ *pullEvidence) { e.SetAside = []wire.Aside{{}} }, "set aside"},
		"doubled comment":       {func(e *evidence, _ *pullEvidence) { e.Posted["m1"] = []int64{10, 17} }, "posted as comments"},
		"doubled apply":         {func(e *evidence, _ *pullEvidence) { e.Journal = append(e.Journal, "begin db "+planA) }, "applied twice"},
		"overlap":               {func(e *evidence, _ *pullEvidence) { e.Journal[1], e.Journal[2] = e.Journal[2], e.Journal[1] }, "still running"},
		"plan shown late":       {func(_ *evidence, p *pullEvidence) { p.Answers[2].ID = 18 }, "written after it was shown"},
		"plan never shown":      {func(_ *evidence, p *pullEvidence) { p.Answers = p.Answers[1:] }, "written after it was shown"},
		"older head":            {func(_ *evidence, p *pullEvidence) { p.Commands[2].Pushes = 1 }, "its head was current"},
		"green too early":       {func(e *evidence, _ *pullEvidence) { e.Journal[1] = "tick db " + planA }, "Green means done"},
		"needless interruption": {func(e *evidence, _ *pullEvidence) { e.Killed = nil }, "machine stayed up"},
		"pending, closed":       {func(_ *evidence, p *pullEvidence) { p.Statuses["c1"]["atlantis/apply"] = pending }, "without cause"},
		"pending, no lock":      {func(_ *evidence, p *pullEvidence) { p.Closed, p.Statuses["c1"]["atlantis/plan"] = false, pending }, "without cause"},
		"endless run":           {func(e *evidence, _ *pullEvidence) { e.Runs[1].InDoubt = true }, "never ended"},
		"lost plan":             {func(e *evidence, _ *pullEvidence) { e.Runs[1].State, e.Runs[1].Detail = "failed", "blob not found" }, "failed"},
		"crash":                 {func(e *evidence, _ *pullEvidence) { e.Logs["node1"] += "panic: nil map\n" }, "logged"},
		"lost state":            {func(e *evidence, _ *pullEvidence) { e.Rescued = nil }, "not among the rescued"},
		"stale read":            {func(e *evidence, _ *pullEvidence) { e.Leases[3].SeenHolder, e.Leases[3].SeenToken = "a", 5 }, "linearizable"},
		"token goes back":       {func(e *evidence, _ *pullEvidence) { e.Leases[3].SeenToken = 4 }, "linearizable"},
		"never compared":        {func(e *evidence, _ *pullEvidence) { e.Replicas["node1"] = replica{Format: int(fsm.MaxFormat)} }, "not found to have"},
		"replica differed": {func(e *evidence, _ *pullEvidence) {
			e.Logs["node1"] += "this node's state differs from the majority's\n"
		}, "Replicas agree"},
		"stop overtaken":         {func(e *evidence, _ *pullEvidence) { e.Stops[0].Started = nil }, "after a stop"},
		"trespass":               {func(e *evidence, _ *pullEvidence) { e.Trespasses[0] = "got ls mirrors" }, "a run succeeded in"},
		"no sandbox":             {func(e *evidence, _ *pullEvidence) { e.Trespasses = nil }, "none was in a sandbox"},
		"outage":                 {func(e *evidence, _ *pullEvidence) { e.BadParts[0].Served = false }, "nothing was committed"},
		"greedy plan went on":    {func(e *evidence, _ *pullEvidence) { e.BadParts[0].Greedy = 2 }, "did not fail at its first attempt"},
		"format not raised":      {func(e *evidence, _ *pullEvidence) { e.Replicas["node1"] = replica{Format: 1, Agrees: true} }, "still at format 1"},
		"format raised early":    {func(e *evidence, _ *pullEvidence) { e.Logs["node1"] += fsm.ErrNewerFormat.Error() }, "could not read"},
		"lost write":             {func(e *evidence, _ *pullEvidence) { e.States["s"] = e.States["s"][1:] }, "not among its versions"},
		"state seems empty":      {func(e *evidence, _ *pullEvidence) { e.StateOps[5].Content = stateContent{} }, "state s is not shown"},
		"state locked twice":     {func(e *evidence, _ *pullEvidence) { e.StateOps[1].Result = granted }, "state s is not shown"},
		"write without the lock": {func(e *evidence, _ *pullEvidence) { e.StateOps[6].Lock = "a" }, "state s is not shown"},
		"refused write is kept":  {func(e *evidence, _ *pullEvidence) { e.StateOps[6].Result = denied }, "state s is not shown"},
		"serial goes back":       {func(e *evidence, _ *pullEvidence) { e.States[keptName] = []stateContent{written(2), written(1)} }, "went back"},
		"plan on old state":      {func(e *evidence, _ *pullEvidence) { e.Pulls[2].Answers[0].Body = `Ran Plan + input = "step2"` }, "planned on step 0"},
		"applied step is lost": {func(e *evidence, _ *pullEvidence) {
			e.Runs = append(e.Runs, wire.Run{Subject: wire.Subject{Pull: 3}, Project: wire.Project{Dir: keptDir}, Kind: "apply", State: "succeeded"})
		}, "ends at step 1"},
		"stale without cause": {func(e *evidence, _ *pullEvidence) {
			e.Runs[1].Dir, e.Runs[1].Pull, e.Runs[1].State, e.Runs[1].Cause = keptDir, 3, "failed", string(fsm.CauseStateChanged)
		}, "failed"},
		"merge forgotten":     {func(e *evidence, _ *pullEvidence) { e.Projects = nil }, "nor listed as unapplied"},
		"merge applied twice": {func(e *evidence, _ *pullEvidence) { e.Merged = []string{"db"} }, "applied 2 times"},
		"half a merge passes for applied": {func(e *evidence, _ *pullEvidence) {
			e.Journal, e.Projects[0].State = append(e.Journal, "begin waits "+planB), "in_sync"
		}, "nor listed as unapplied"},
		"two holders": {func(e *evidence, _ *pullEvidence) {
			e.Leases[1].Result, e.Leases[1].SeenHolder, e.Leases[1].SeenToken = granted, "b", 8
		}, "linearizable"},
	} {
		e := sound()
		tc.plant(&e, &e.Pulls[0])
		if v := checkAll(e); !slices.ContainsFunc(v, func(s string) bool { return strings.Contains(s, tc.want) }) {
			t.Errorf("%s: got %v, want a violation that says %q", name, v, tc.want)
		}
	}
}
