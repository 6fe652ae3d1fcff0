package toolcall

import (
	"path"
	"strings"
)

// A Dir is the folder that an agent works in. Paths within it are written
// relative to it, so that a file has one name however the calls spelt it. The
// zero Dir is unknown, and only tidies paths.
type Dir string

// DirOf returns the folder that a history states. If that is "", it works the
// folder out from the calls: it is where most commands say that they run or, failing that, the
// folder in which most of the relative paths are also found as absolute ones.
func DirOf(stated string, exchanges []Exchange) Dir {
	if stated != "" {
		return Dir(strings.TrimRight(stated, `/\`))
	}
	votes, relative := map[string]int{}, map[string]bool{}
	for _, e := range exchanges {
		action := e.Action
		if path.IsAbs(action.Dir) {
			votes[path.Clean(action.Dir)]++
		}
		for _, file := range action.Files {
			relative[path.Clean(file.Path)] = !path.IsAbs(file.Path)
		}
	}
	if len(votes) == 0 {
		for name, isRelative := range relative {
			for at := 1; !isRelative && at < len(name); at++ {
				if name[at] == '/' && relative[name[at+1:]] {
					votes[name[:at]]++
				}
			}
		}
	}
	best := ""
	for dir, count := range votes {
		if count > votes[best] || count == votes[best] && dir < best {
			best = dir
		}
	}
	return Dir(best)
}

// Path returns the one name of a file.
func (d Dir) Path(name string) string {
	if name == "" {
		return ""
	}
	if name = path.Clean(name); strings.HasPrefix(name, "../") {
		name = path.Join(string(d), name)
	}
	for _, separator := range []string{"/", `\`} {
		if rest, within := strings.CutPrefix(name, string(d)+separator); within && d != "" {
			return rest
		}
	}
	return name
}

// Text returns a command or an output with the paths in it made relative.
func (d Dir) Text(text string) string {
	if len(d) < 2 {
		return text
	}
	text = strings.TrimPrefix(text, "cd "+string(d)+" && ")
	var b strings.Builder
	for {
		before, after, found := strings.Cut(text, string(d)+"/")
		b.WriteString(before)
		if !found {
			return b.String()
		}
		// Inside a longer path, or with nothing after it, the folder has to stay.
		if before != "" && !strings.ContainsAny(before[len(before)-1:], " \t\n\"'`=([<") || after == "" || after[0] <= ' ' {
			b.WriteString(string(d) + "/")
		}
		text = after
	}
}
