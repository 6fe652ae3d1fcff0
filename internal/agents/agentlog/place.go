package agentlog

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Root says how a program lays out the folder that holds all of its files.
type Root struct {
	Variable string   // of the environment, which moves the folder
	Default  string   // its name in the home folder
	Logs     []string // the folders in it that hold logs
	Depth    int      // how far below those a log may be
}

// In returns the folder for a user.
func (r Root) In(home Home) string { return home.Folder(r.Variable, r.Default) }

// Current returns the folder that the program would use if this process ran it.
func (r Root) Current() string {
	dir, _ := os.UserHomeDir() // without one, only the variable counts
	return r.In(Home{Dir: dir, Getenv: os.Getenv})
}

// Of returns the folder that the log at path belongs to, or "" if it lies in none.
func (r Root) Of(path string) string {
	if path == "" {
		return ""
	}
	// The path has its links resolved, which may have taken it out of the folder.
	if current := r.Current(); current != "" {
		for _, name := range r.Logs {
			logs, _ := filepath.Abs(filepath.Join(current, name))
			if logs, err := filepath.EvalSymlinks(logs); err == nil && strings.HasPrefix(path, logs+string(filepath.Separator)) {
				return current
			}
		}
	}
	for range r.Depth {
		path = filepath.Dir(path)
		if slices.Contains(r.Logs, filepath.Base(path)) {
			return filepath.Dir(path)
		}
	}
	return ""
}

// Command returns a command that runs in the project, if the log named one,
// and has the program use the given folder.
func (r Root) Command(folder, project string, args ...string) Command {
	command := Command{Args: args}
	if filepath.IsAbs(project) {
		command.Dir = project
	}
	if folder != "" && (folder != r.Current() || os.Getenv(r.Variable) != "") {
		folder, _ = filepath.Abs(folder)
		command.Env = []string{r.Variable + "=" + folder}
	}
	return command
}
