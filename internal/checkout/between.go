package checkout

import (
	"context"
	"fmt"
	"strings"
)

// Difference is how the trees of two commits differ.
type Difference struct {
	// Edited are the files and submodules that both have, and Others the files and directories that only one has.
	Edited, Others []string
}

// Between compares what two sources of one repository check out.
func (m *Mirrors) Between(ctx context.Context, from, to Source) (d Difference, _ error) {
	r, done := m.use(mirrorName(to.Pull.Repo))
	defer done()
	var out string
	err := r.read(ctx, from, func() error { return nil })
	if err == nil {
		err = r.read(ctx, to, func() (err error) {
			out, err = r.git().run(ctx, "diff-tree", "-r", "-t", "-z", "--raw", "--no-renames", string(from.commit()), string(to.commit()))
			return err
		})
	}
	if err != nil {
		return d, fmt.Errorf("compare %s with %s: %w", from.Head.Short(), to.Head.Short(), err)
	}
	if !plainBranch.MatchString(to.branch()) { // HEAD names the commit
		d.Edited = append(d.Edited, gitDirName+"/HEAD")
	}
	for fields := records(out); len(fields) >= 2; fields = fields[2:] {
		switch entry, name := fields[0], fields[1]; {
		case !strings.HasSuffix(entry, " M"):
			d.Others = append(d.Others, name)
		case !strings.HasPrefix(entry, ":040000 "): // what differs inside a directory has entries of its own
			d.Edited = append(d.Edited, name)
		}
	}
	return d, nil
}
