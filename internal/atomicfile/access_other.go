//go:build !linux

package atomicfile

// copyAccessList does nothing: the new file has its folder's list.
func copyAccessList(_, _ string) error { return nil }
