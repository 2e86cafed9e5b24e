package gitlabsite

import "net/http"

func (c *call) openPull() {
	var request struct {
		Title  string
		Source string `json:"source_branch"`
		Target string `json:"target_branch"`
	}
	switch {
	case !c.read(&request):
	case c.role < Developer:
		c.forbid()
	case c.repo.Branches[request.Source] == "" || c.repo.Branches[request.Target] == "":
		c.invalid("a branch does not exist")
	default:
		p, err := c.repo.OpenPullInto(c.who, request.Source, request.Target, request.Title)
		if err != nil {
			c.fail(http.StatusInternalServerError, err.Error())
			return
		}
		c.reply(http.StatusCreated, c.basicPull(p))
	}
}

// editPull can only close a merge request.
func (c *call) editPull() {
	var request struct {
		StateEvent string `json:"state_event"`
		Squash     *bool  `json:"squash"`
	}
	switch {
	case !c.read(&request):
	case c.role < Developer:
		c.forbid()
	default:
		if request.Squash != nil {
			c.boxes[c.pull] = checkBoxes{*request.Squash, c.boxes[c.pull].autoMerge}
		}
		if request.StateEvent == "close" && c.pull.Open {
			c.pull.Close(c.who)
		}
		c.getPull()
	}
}
