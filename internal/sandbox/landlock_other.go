//go:build !linux

package sandbox

import "errors"

var errNotLinux = errors.New("only Linux has Landlock")

func landlockVersion() (int, error) { return 0, errNotLinux }

func onMainThread() bool { return false }

func keepLimitsOfOthers() error { return errNotLinux }

func (Policy) enter() error { return errNotLinux }
