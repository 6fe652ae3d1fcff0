package agentlog

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Folder returns the folder that an environment variable names, or else the
// given one in the home folder. Without either it returns "", which holds nothing.
func (h Home) Folder(variable string, otherwise ...string) string {
	if dir := h.Getenv(variable); dir != "" {
		return dir
	}
	if h.Dir == "" {
		return ""
	}
	return filepath.Join(h.Dir, filepath.Join(otherwise...))
}

// Glob returns the paths under dir that match a pattern written with slashes.
// Nothing in dir itself is taken for a pattern.
func Glob(dir, pattern string) []string {
	if dir == "" {
		return nil
	}
	paths, _ := fs.Glob(os.DirFS(dir), pattern) // fails only for a bad pattern
	for i, path := range paths {
		paths[i] = filepath.Join(dir, path)
	}
	return paths
}

// NodeProgram returns a [Guard.Runs] for a program that runs on Node.js: under
// its own name, or as a script of that name or in the given package.
func NodeProgram(name, pkg string) func(args []string) bool {
	base := func(arg string) string { return strings.TrimSuffix(filepath.Base(strings.TrimSpace(arg)), ".exe") }
	script := func(arg string) bool {
		return base(arg) == name || strings.Contains(filepath.ToSlash(arg), "/"+pkg+"/")
	}
	return func(args []string) bool {
		if len(args) == 0 {
			return false
		}
		program := base(args[0])
		return program == name || (program == "node" || program == "bun") && slices.ContainsFunc(args[1:], script)
	}
}
