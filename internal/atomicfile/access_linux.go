package atomicfile

import (
	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

const (
	accessList        = "system.posix_acl_access"
	maxAttributeBytes = 64 << 10
)

// copyAccessList gives a file the POSIX access list of another. If that has
// none, it removes the one that the file took from its folder.
func copyAccessList(from, to string) error {
	list := make([]byte, maxAttributeBytes)
	n, err := unix.Getxattr(from, accessList, list)
	if err == nil {
		return unix.Setxattr(to, accessList, list[:n], 0)
	}
	if errors.Is(err, unix.ENODATA) {
		err = unix.Removexattr(to, accessList)
	}
	if errors.IsAny(err, unix.ENODATA, unix.ENOTSUP) {
		return nil
	}
	return err
}
