package workflow

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/proc"
)

// PolicyStage is the policy check of a plan.
type PolicyStage struct {
	Steps []config.Step      `json:"steps"`
	Sets  []config.PolicySet `json:"sets"`
	// Custom means that the nth run step that prints anything gives the result
	// of the nth set.
	Custom bool `json:"custom,omitempty"`
	// Conftest is a path. If it is empty, Missing says why.
	Conftest string `json:"conftest,omitempty"`
	Missing  string `json:"missing,omitempty"`
}

var (
	failures      = regexp.MustCompile(`[1-9][0-9]* failure|failures": \[`)
	conftestError = regexp.MustCompile(`(?m)^Error: `)
	// totals ends conftest's usual output.
	totals = regexp.MustCompile(`(?m)^(\d+) tests?, \d+ passed, `)

	// errViolation ends the steps like any other failure of a run step, but is
	// not shown as an error.
	errViolation = errors.New("a policy failed")
)

// finding is what is known of one policy set.
type finding struct {
	evaluated, failed bool
	// broken is set if conftest gave no result: it failed with an error, or ran
	// no test.
	broken bool
	output []byte
}

func (f *finding) add(output []byte, failed bool) {
	f.evaluated, f.failed, f.output = true, f.failed || failed, append(f.output, output...)
}

func (f *finding) passed() bool { return f.evaluated && !f.failed && !f.broken }

// policyCheck is a PolicyStage while it runs.
type policyCheck struct {
	*execution
	// committed is what was at $SHOWFILE before any step ran, or nil.
	committed os.FileInfo
	findings  []finding
	// printedSteps counts the custom steps that have printed.
	printedSteps int
}

// newPolicyCheck must be called before the plan's steps.
func (x *execution) newPolicyCheck() *policyCheck {
	committed, _ := os.Stat(x.showFile())
	return &policyCheck{execution: x, committed: committed}
}

// run gives every set a verdict. It returns an error only if it was stopped.
func (c *policyCheck) run() error {
	c.logRanges, c.assigned, c.findings = nil, nil, make([]finding, len(c.Policy.Sets))
	err := c.steps()
	if errors.Is(err, proc.ErrStopped) && !c.timedOut.Load() {
		return err
	}
	if errors.Is(err, errViolation) {
		err = nil
	}
	c.result.PolicyOutput, c.result.PolicyError = c.logRanges, c.errorText(errors.Join(err, c.writeFindings()))
	for i, set := range c.Policy.Sets {
		f := c.findings[i]
		v := fsm.Verdict{Set: set.Name, Passed: f.passed(), NotRun: !f.passed() && !f.failed, Needed: set.ApproveCount}
		if set.Sticky && f.failed {
			v.Items = c.items(set, f.output)
		}
		c.result.Verdicts = append(c.result.Verdicts, v)
	}
	return nil
}

func (c *policyCheck) steps() error {
	for i, step := range c.Policy.Steps {
		var err error
		switch {
		case step.Kind == config.StepPolicyCheck:
			err = c.conftest(step.ExtraArgs)
		case step.Kind == config.StepRun && c.Policy.Custom:
			err = c.custom(step)
		default:
			err = c.step(step)
		}
		if err == nil {
			continue
		}
		// An earlier pass counts only if none of the steps that will now not
		// finish could have failed the set.
		if !errors.Is(err, errViolation) || slices.ContainsFunc(c.Policy.Steps[i+1:], isPolicyCheck) {
			for i := range c.findings {
				c.findings[i].broken = true
			}
		}
		return err
	}
	return nil
}

func isPolicyCheck(step config.Step) bool { return step.Kind == config.StepPolicyCheck }

// conftest is the built-in step. It tests every set, even after one has failed.
// The later steps run too, since they often report the failures.
func (c *policyCheck) conftest(extra []string) error {
	if c.Policy.Conftest == "" {
		return errors.New(cmp.Or(c.Policy.Missing, "this node has no conftest"))
	}
	info, err := os.Stat(c.showFile())
	if err != nil || c.committed != nil && os.SameFile(info, c.committed) && info.ModTime().Equal(c.committed.ModTime()) {
		return errors.New("no step has written $SHOWFILE: put a show step before policy_check")
	}
	var words []string
	for _, arg := range extra {
		split, err := shellwords.Parse(arg)
		if err != nil {
			return fmt.Errorf("extra_args of policy_check: %q: %w", arg, err)
		}
		words = append(words, split...)
	}
	for i, set := range c.Policy.Sets {
		if err := c.test(set, words, &c.findings[i]); err != nil {
			return fmt.Errorf("conftest: %w", err)
		}
	}
	return c.writeFindings()
}

func (c *policyCheck) test(set config.PolicySet, extra []string, f *finding) error {
	// Findings name the file. A relative name keeps them the same on every node.
	args, env := []string{"test", "-p", set.Path, "./" + filepath.Base(c.showFile()), "--no-color"}, c.builtInEnv()
	c.session.Print("$ conftest " + strings.Join(slices.Concat(args, extra), " "))
	cmd := exec.Command(c.Policy.Conftest, append(args, env.expand(extra)...)...)
	cmd.Dir, cmd.Env = c.dir(), env
	before := len(c.logRanges)
	err := c.record(LogRange{Custom: true, Set: set.Name}, func() error { return c.session.Run(cmd, c.Grace) })
	if err != nil && !exited(err) {
		return err
	}
	output, readErr := c.outputAt(before)
	if readErr != nil {
		return readErr
	}
	violated, empty := failures.Match(output), ranNoTest(output)
	if err == nil && !violated && !totals.Match(output) {
		if violated, empty, err = c.recount(cmd); err != nil {
			return err
		}
	}
	switch {
	case err != nil && !violated && conftestError.Match(output):
		f.broken, f.output = true, append(f.output, output...)
	case err == nil && !violated && empty:
		f.broken, f.output = true, append(f.output, output...)
		c.addOutput(nil, noTestAdvice)
	default:
		f.add(output, err != nil || violated)
	}
	return nil
}

const noTestAdvice = "No rule was tested. conftest reads only `package main`, unless it is given --namespace or --all-namespaces."

// ranNoTest reports whether the output has conftest's totals, and all are zero.
func ranNoTest(output []byte) bool {
	all := totals.FindAllSubmatch(output, -1)
	return len(all) > 0 && !slices.ContainsFunc(all, func(m [][]byte) bool { return string(m[1]) != "0" })
}

// recount repeats a test that exited with 0 and printed no totals. With --no-fail
// or without rules, that is no pass, and not every output format shows it.
func (c *policyCheck) recount(test *exec.Cmd) (violated, empty bool, _ error) {
	var output bytes.Buffer
	cmd := exec.Command(test.Path, slices.Concat(test.Args[1:], []string{"--output=json", "--quiet=false"})...)
	cmd.Dir, cmd.Env, cmd.Stdout = test.Dir, test.Env, &output
	var results []struct {
		Successes                      int
		Failures, Warnings, Exceptions []json.RawMessage
	}
	if err := c.session.Run(cmd, c.Grace); err != nil {
		return false, false, err
	} else if err := json.Unmarshal(output.Bytes(), &results); err != nil {
		return false, false, fmt.Errorf("read its results: %w", err)
	}
	tests := 0
	for _, r := range results {
		tests += r.Successes + len(r.Failures) + len(r.Warnings) + len(r.Exceptions)
		violated = violated || len(r.Failures) > 0
	}
	return violated, tests == 0, nil
}

// custom runs a step whose output is the next set's result. Steps beyond the
// last set count towards that one, so that no failure is lost.
func (c *policyCheck) custom(step config.Step) error {
	before := len(c.logRanges)
	err := c.execution.run(step)
	output, readErr := c.outputAt(before)
	text := bytes.TrimSpace(output)
	if readErr != nil || err != nil && !exited(err) || len(text) == 0 || len(c.findings) == 0 {
		return errors.Join(err, readErr)
	}
	set := min(c.printedSteps, len(c.findings)-1)
	c.printedSteps++
	c.logRanges[before].Set = c.Policy.Sets[set].Name
	c.findings[set].add(output, err != nil || failures.Match(text) || bytes.HasPrefix(text, []byte("FAIL")))
	if ranNoTest(text) {
		c.findings[set].broken = true
		c.addOutput(nil, noTestAdvice)
	}
	if err != nil {
		return errViolation
	}
	return c.writeFindings()
}

// exited reports whether a program exited by itself with a non-zero code.
func exited(err error) bool {
	_, ok := errors.AsType[*exec.ExitError](err)
	return ok
}

// outputAt returns the filtered text of the log range with that index, if there
// is one yet.
func (c *policyCheck) outputAt(index int) ([]byte, error) {
	if index == len(c.logRanges) {
		return nil, nil
	}
	text, err := c.logRanges[index].filtered(c.log)
	if err != nil {
		return nil, err
	}
	output, err := io.ReadAll(text())
	return plain(output), err
}

// maxItems limits the hashes of all sets together, because a Result must stay
// small.
const maxItems = 300

// items returns the hashes of a set's findings. If the expression finds none,
// or too many, there is one hash of everything, and any change is a new item.
func (c *policyCheck) items(set config.PolicySet, output []byte) (hashes []string) {
	if expression, err := regexp.Compile(set.ItemRegex); err == nil {
		for _, item := range expression.FindAll(output, -1) {
			if len(item) > 0 {
				hashes = append(hashes, shortHash(item))
			}
		}
	}
	slices.Sort(hashes)
	switch hashes = slices.Compact(hashes); {
	case len(hashes) == 0:
		return []string{shortHash(output)}
	case len(hashes) > maxItems/len(c.Policy.Sets):
		return []string{shortHash([]byte(strings.Join(hashes, "")))}
	}
	return hashes
}

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:10])
}

// writeFindings writes $POLICYCHECKFILE. The names of its fields are Atlantis's.
func (c *policyCheck) writeFindings() error {
	type entry struct {
		PolicySetName, PolicyOutput string
		Passed                      bool
		ReqApprovalCount            int
		Approvals, Hashes           []string
		PolicyItemRegex             string
	}
	entries := make([]entry, len(c.findings))
	for i, set := range c.Policy.Sets {
		f := c.findings[i]
		entries[i] = entry{set.Name, string(f.output), f.passed(), set.ApproveCount, []string{}, c.items(set, f.output), set.ItemRegex}
	}
	data, _ := json.Marshal(entries) // plain data
	return writeFile(c.policyFile(), data)
}
