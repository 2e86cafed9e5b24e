//go:build !linux

package disk

import "errors"

// Reserve needs Linux.
func Reserve(string, int64) error { return errors.ErrUnsupported }
