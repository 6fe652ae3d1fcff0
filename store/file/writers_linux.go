package file

import (
	"os"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

// writersLeave waits until no process has f open for writing, and reports
// whether that happened in time. What a process wrote through such a descriptor
// after f had been replaced would be lost.
//
// Linux grants a read lease only on a file that has no writer.
func writersLeave(f *os.File, patience time.Duration) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); !errors.Is(err, unix.EAGAIN) {
			_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
			return true
		}
		// NFS and SMB also answer so when the server has not delegated the file.
		var volume unix.Statfs_t
		if unix.Fstatfs(int(f.Fd()), &volume) != nil {
			return true
		}
		switch uint32(volume.Type) {
		case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
			return true
		}
	}
	return false
}
