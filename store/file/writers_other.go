//go:build !linux

package file

import (
	"os"
	"time"
)

// writersLeave reports true: only Linux tells who has a file open for writing.
func writersLeave(*os.File, time.Duration) bool { return true }
