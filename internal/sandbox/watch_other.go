//go:build !linux || !(amd64 || arm64)

package sandbox

import "errors"

// StartWatch needs Linux on amd64 or arm64.
func StartWatch(string) (*Watch, error) { return nil, errors.ErrUnsupported }
