package atomicfile

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// groupReadable returns the path of a new file with mode 0640.
func groupReadable(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "session")
	check(t, os.WriteFile(path, nil, 0o600))
	check(t, os.Chmod(path, 0o640))
	return path
}

func replace(t *testing.T, fsys FS, path string) error {
	like, err := os.Stat(path)
	check(t, err)
	return Write(fsys, path, like, func(File) error { return nil })
}

// unprivileged cannot change a file's owner or group.
type unprivileged struct{ FS }

type unprivilegedFile struct{ File }

func (u unprivileged) Create(path string) (File, error) {
	f, err := u.FS.Create(path)
	return unprivilegedFile{f}, err
}

func (unprivilegedFile) Chown(int, int) error { return unix.EPERM }

func TestAGroupThatCannotBeKeptLosesItsAccess(t *testing.T) {
	path := groupReadable(t)
	check(t, replace(t, unprivileged{OS}, path))
	info, err := os.Stat(path)
	if check(t, err); info.Mode() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
	if os.Chown(path, os.Getuid()+1, -1) == nil && replace(t, unprivileged{OS}, path) == nil {
		t.Error("a file was taken from its owner")
	}
}

// oneReader is an access list by which user 1234 may read, and the group may not.
func oneReader() []byte {
	type entry struct {
		Tag, Perm uint16
		ID        uint32
	}
	const version, owner, user, group, mask, others, nobody = 2, 1, 2, 4, 16, 32, ^uint32(0)
	list, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian,
		[]entry{{owner, 6, nobody}, {user, 4, 1234}, {group, 0, nobody}, {mask, 4, nobody}, {others, 0, nobody}})
	return list
}

func TestTheAccessListIsTheOldFiles(t *testing.T) {
	const access, inherited = "system.posix_acl_access", "system.posix_acl_default"
	listed, unlisted := groupReadable(t), groupReadable(t)
	if err := unix.Setxattr(listed, access, oneReader(), 0); err != nil {
		t.Skip("no access lists here:", err)
	}
	check(t, unix.Setxattr(filepath.Dir(unlisted), inherited, oneReader(), 0))
	for path, want := range map[string][]byte{listed: oneReader(), unlisted: nil} {
		check(t, replace(t, OS, path))
		got := make([]byte, 100)
		n, _ := unix.Getxattr(path, access, got)
		if !bytes.Equal(got[:max(n, 0)], want) {
			t.Errorf("got %x, want %x", got[:max(n, 0)], want)
		}
	}
}
