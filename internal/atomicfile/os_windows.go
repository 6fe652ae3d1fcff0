package atomicfile

import "io/fs"

// Windows cannot sync a folder, and a new file takes its folder's access rules.

func (osFS) SyncDir(string) error { return nil }

func chown(File, fs.FileInfo) (sameGroup bool, err error) { return true, nil }
