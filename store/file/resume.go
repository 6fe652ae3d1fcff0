package file

import (
	"os"
	"runtime"

	"github.com/compactx/compactx/internal/shell"
)

// Resume returns the command, for this platform's shell, that carries on the session that
// Apply writes. It is empty unless the file has been read and is an agent's log.
func (s *Source) Resume() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil || s.last.log == nil || s.target == "" {
		return ""
	}
	return shell.Of(runtime.GOOS, os.Getenv).Line(s.last.log.Resume(s.target))
}
