package runner

import "github.com/atoll/atoll/fsm"

// KindName returns the name under which a kind of run is shown to people.
// Discovery runs are stored and sent as "resolve", which is easy to confuse
// with the command of that name.
func KindName(kind fsm.RunKind) string {
	if kind == fsm.RunDiscover {
		return "find projects"
	}
	return string(kind)
}
