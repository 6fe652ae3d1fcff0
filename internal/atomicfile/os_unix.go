//go:build unix

package atomicfile

import (
	"io/fs"
	"os"
	"syscall"
)

func (osFS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// chown fails only if it cannot keep the owner. A user may own a file whose
// group they are not in, and cannot give another file that group.
func chown(f File, like fs.FileInfo) (sameGroup bool, err error) {
	owner, ok := like.Sys().(*syscall.Stat_t)
	if !ok {
		return true, nil
	}
	err = f.Chown(int(owner.Uid), int(owner.Gid))
	if err != nil && int(owner.Uid) == os.Geteuid() {
		return false, nil
	}
	return err == nil, err
}
