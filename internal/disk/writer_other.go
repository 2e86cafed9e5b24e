//go:build !linux

package disk

// HasWriter can tell only on Linux, which alone has the sandbox that needs it.
func HasWriter(string) bool { return false }
