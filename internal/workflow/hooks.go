package workflow

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/terraform"
)

// maxHookText is as much as any forge shows of a status's description.
const maxHookText = 255

// hooks runs the hooks until one fails. The Result includes neither their
// commands, which belong to the operator, nor their output, which is only for
// the log.
func (x *execution) hooks() error {
	statusFile := filepath.Join(x.Scratch, "OUTPUT_STATUS_FILE")
	for _, hook := range x.Hooks {
		x.session.Print("# " + hook.Description)
		err := x.session.RunScript(x.shell(hook.Command, x.hookEnv(statusFile)), x.Grace)
		text := terraform.ReadText(statusFile)
		_ = os.RemoveAll(statusFile)
		if err != nil {
			text = x.errorText(err)
		}
		x.result.Hooks = append(x.result.Hooks, fsm.HookResult{Description: hook.Description, Succeeded: err == nil, Text: shorten(text, maxHookText)})
		if err != nil {
			return fmt.Errorf("%s: %w", hook.Description, err)
		}
	}
	return nil
}
