package terraform

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// ProbeCommand tries to take the state lock, changes nothing and starts no
// provider. Terraform prints a lock's id only when it cannot take the lock.
var ProbeCommand = []string{"state", "rm", "-dry-run"}

// ProbeOperand completes ProbeCommand.
const ProbeOperand = "terraform_data.atoll_lock_probe"

// probe returns the output of ProbeCommand for a call's state.
func (r Run) probe(p Process, c *call, flags []string) string {
	output, err := r.scratchFile()
	if err != nil {
		return ""
	}
	defer func() { _ = output.Close() }()
	cmd := c.sibling(slices.Concat(ProbeCommand, flags, []string{"-no-color", ProbeOperand})...)
	cmd.Stdout, cmd.Stderr = output, output
	_ = p.Execute(cmd)
	text, _ := io.ReadAll(io.LimitReader(fromStart(output), 1<<20))
	return string(text)
}

var (
	lockError = regexp.MustCompile(`^(│ )?Error: .*(state lock|locking state)`)
	lockID    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[│\s]*(?:ID|Lock ID):\s+"?(\w[\w.:/-]{0,199})`) })
	// Some releases print their own lock's id under "ID:", and the holder's only in a sentence.
	idWord = regexp.MustCompile(`\w[\w.:/-]*`)
)

// LockFinder finds the id of a state lock in Terraform's errors.
type LockFinder struct {
	ID      string
	inError bool
	// boxOpened is set if the next line is a diagnostic's heading. A
	// configuration may choose the text below that.
	boxOpened bool
}

// Read takes the next line, without colours.
func (f *LockFinder) Read(line string) {
	inBox := strings.HasPrefix(line, "│") && !f.boxOpened
	f.boxOpened = line == "╷"
	switch {
	case line == "╵":
		f.inError = false
	case !inBox && lockError.MatchString(line):
		f.inError = true
	case f.inError && lockID().MatchString(line):
		f.ID, f.inError = lockID().FindStringSubmatch(line)[1], false
	}
}

func lockIn(output string) string {
	var f LockFinder
	for line := range strings.Lines(output) {
		f.Read(strings.TrimSuffix(line, "\n"))
	}
	return f.ID
}

// unlock takes the place of a plan. Whatever the workflow does to reach the
// state has then been done. Not every backend checks the id, so unlock does.
func (r Run) unlock(p Process, c *call) error {
	flags, err := r.earlyFlags(c, c.variablesIn(c.flags))
	if err != nil {
		return err
	}
	rep, probed := r.newReport(), r.probe(p, c, flags)
	if rep.StateLock = lockIn(probed); rep.StateLock != "" && !slices.Contains(idWord.FindAllString(probed, -1), r.Unlock) {
		return rep.save() // the lock may be that of another Terragrunt unit
	} else if rep.StateLock != "" {
		rep.StateLock = r.Unlock
	}
	cmd := c.sibling(slices.Concat([]string{"force-unlock", "-force"}, flags, []string{r.Unlock})...)
	cmd.Stdout, cmd.Stderr = c.cmd.Stdout, c.cmd.Stderr
	// A failure is not passed on, so that Terragrunt goes on to its other units.
	rep.Unlocked = p.Execute(cmd) == nil
	return cmp.Or(rep.save(), p.Context.Err())
}

// ErrNoPlan means that a force-unlock has not reached a plan.
var ErrNoPlan = errors.New("the workflow's plan stage calls no terraform or tofu plan through PATH, so Atoll cannot reach the state: " +
	"run force-unlock in a terminal")

// Unlocked returns nil if the calls so far have released the lock. Otherwise it
// returns the id of any other lock that they found.
func (r Run) Unlocked() (other string, _ error) {
	reports, err := r.reports()
	if err != nil || len(reports) == 0 {
		return "", cmp.Or(err, ErrNoPlan)
	}
	// Some backends hide their locks, and some accept the unlock of a free state.
	accepted := false
	for _, rep := range reports {
		switch {
		case rep.StateLock == r.Unlock && rep.Unlocked:
			return "", nil
		case rep.StateLock == r.Unlock:
			return "", errNotReleased
		}
		other, accepted = cmp.Or(other, rep.StateLock), accepted || rep.Unlocked
	}
	switch {
	case other != "":
		return other, fmt.Errorf("the state's lock has id %s, not %s", other, r.Unlock)
	case !accepted:
		return "", errNotReleased
	}
	return "", nil
}

var errNotReleased = errors.New("the backend did not release the lock")
