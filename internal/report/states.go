package report

import (
	"fmt"
	"slices"

	"github.com/atoll/atoll/fsm"
)

var stateLocked = wording{
	brief: fixed("its state is locked"),
	clause: func(r reason) string {
		if r.Run != 0 {
			return fmt.Sprintf("run %d holds the lock on its state %s", r.Run, r.Text)
		}
		return fmt.Sprintf("someone's own Terraform holds the lock on its state %s", r.Text)
	},
	comment: func(r reason) string {
		if r.Run != 0 {
			return sentences(fmt.Sprintf("Run %d is changing its state %s.", r.Run, code(r.Text)), r.advise("When that has ended, comment %s.", fsm.VerbPlan))
		}
		return fmt.Sprintf("Someone's own Terraform holds the lock on its state %s. Repeat the command when they have finished. "+
			"In a terminal, `atoll states list` says who it is, and `atoll states unlock` releases the lock.", code(r.Text))
	},
}

var stateChanged = wording{
	brief:  fixed("its state has changed"),
	clause: withText("its state %s has changed in the meantime"),
	comment: func(r reason) string {
		return sentences("Its state "+code(r.Text)+" has changed in the meantime.", r.advise("Comment %s to see what is left to do.", fsm.VerbPlan))
	},
}

var stateUnconfirmed = wording{
	brief:  fixed("its state is unconfirmed"),
	clause: withText("its state %s is from before a restore or a recovery, and nobody has confirmed it"),
	comment: withCode("Its state %s is from before a restore or a recovery, and may lack later changes. " +
		"An operator must check it, and then run `atoll states confirm` or `atoll states upload --force`."),
}

// newStateNote says where the states of projects without a backend are going to live.
func (a answer) newStateNote() string {
	results := slices.DeleteFunc(slices.Clone(a.results), func(r result) bool { return r.Output.NewState == "" })
	if len(results) == 0 {
		return ""
	}
	text := fmt.Sprintf("%s has no remote backend, so Atoll will keep its state in the cluster, as %s.", label(results[0].Project, code), code(string(results[0].Output.NewState)))
	if len(results) > 1 {
		text += " The same goes for " + plural(len(results)-1, "other project") + "."
	}
	return alert("NOTE", text+" `atoll states list` shows what it keeps.")
}
