package toolcall

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A script past either limit is not plain, and the parser recurses on nesting.
const (
	maxScriptBytes    = 256 << 10
	maxScriptBrackets = 4096
)

// maxPathBytes is longer than the paths that people use.
const maxPathBytes = 1024

// parseShell finds the files that a script plainly reads or changes: those that
// well-known commands and redirections name with no variable or glob.
func parseShell(script string) Action {
	s := shell{Action: Action{Effect: Runs, Command: script}}
	if len(script) > maxScriptBytes || strings.Count(script, "(")+strings.Count(script, "{") > maxScriptBrackets {
		return s.Action
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return s.Action
	}
	s.Effect = Looks // until some command shows otherwise
	syntax.Walk(file, s.visit)
	return s.Action
}

type shell struct {
	Action
	place
}

// A place is the directory that a script has changed to.
type place struct {
	dir  string
	lost bool // it is not plain which that is
}

func (s *shell) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.CallExpr:
		s.run(node.Args)
	case *syntax.Redirect:
		if node.Op == syntax.RdrOut || node.Op == syntax.AppOut || node.Op == syntax.RdrAll {
			s.add(Changed, literal(node.Word))
			if !strings.HasPrefix(literal(node.Word), "/dev/") {
				s.Effect = Runs
			}
		}
	case *syntax.Subshell:
		outside := s.place
		for _, statement := range node.Stmts {
			syntax.Walk(statement, s.visit)
		}
		s.place = outside
		return false
	}
	return true
}

// lookers are the programs whose output says only what is on disk, and
// gitLookers those of git's commands. The log is not among them: which commits
// there were at the time is part of the story.
var (
	lookers = strings.Fields("cd pwd ls tree cat head tail less nl sed awk grep egrep rg ag find fd wc sort uniq cut tr " +
		"echo printf true test [ file stat du which basename dirname diff jq")
	gitLookers = strings.Fields("status diff show blame grep ls-files")
)

// writingFlags match those with which a looker changes files, or runs another program.
var writingFlags = map[string]*regexp.Regexp{
	"sed":  regexp.MustCompile(`^(?:-[Enrsuz]*i|--in-place)`),
	"find": regexp.MustCompile(`^-(?:delete|exec|execdir)$`),
	"fd":   regexp.MustCompile(`^(?:-[xX]$|--exec)`),
}

func writes(program string, flags []string) bool {
	writing := writingFlags[program]
	return writing != nil && slices.ContainsFunc(flags, writing.MatchString)
}

func onlyLooks(operands, flags []string) bool {
	program := path.Base(operands[0])
	if program == "git" {
		return len(operands) > 1 && slices.Contains(gitLookers, operands[1])
	}
	return !writes(program, flags) && slices.Contains(lookers, program)
}

func (s *shell) run(words []*syntax.Word) {
	var flags, operands []string
	for _, word := range words {
		if text := literal(word); strings.HasPrefix(text, "-") {
			flags = append(flags, text)
		} else {
			operands = append(operands, text)
		}
	}
	if len(operands) > 0 && !onlyLooks(operands, flags) {
		s.Effect = Runs
	}
	if len(operands) > 1 && operands[0] == "git" && (operands[1] == "mv" || operands[1] == "rm") {
		operands = operands[1:]
	}
	if len(operands) < 2 || slices.Contains(flags, "--cached") {
		return
	}
	program, files, last := path.Base(operands[0]), operands[1:], operands[len(operands)-1]
	switch program {
	case "cd":
		s.dir = s.resolve(last)
		s.lost = s.dir == ""
	case "cat", "head", "tail", "less", "nl":
		s.add(Read, files...)
	case "touch", "tee":
		s.add(Changed, files...)
	case "rm":
		s.add(Removed, files...)
	case "mv":
		s.add(Removed, files[:len(files)-1]...)
		s.copy(files[:len(files)-1], last)
	case "cp":
		s.copy(files[:len(files)-1], last)
	case "sed":
		use := Read
		if writes(program, flags) {
			use = Changed
		}
		if files[0] == "" || slices.Contains(flags, "-e") { // a suffix for -i, or several scripts
			files = files[max(0, len(files)-2):]
		}
		s.add(use, files[1:]...)
	}
}

// copy notes what copying or moving sources to target writes.
func (s *shell) copy(sources []string, target string) {
	for _, source := range sources {
		folder := len(sources) > 1 || strings.HasSuffix(target, "/") || strings.HasSuffix(target, ".")
		if !folder {
			s.add(Changed, target)
		} else if source != "" && target != "" {
			s.add(Changed, path.Join(target, path.Base(source)))
		}
	}
}

func (s *shell) add(use Use, names ...string) {
	for _, name := range names {
		count := strings.Trim(name, "+0123456789") == "" // as in head -n 20
		if name = s.resolve(name); name != "" && !count && !strings.HasPrefix(name, "/dev/") {
			s.Files = append(s.Files, File{Path: name, Use: use})
		}
	}
}

// resolve returns the path that name stands for, or "" if that is not plain.
func (s *shell) resolve(name string) string {
	switch {
	case path.IsAbs(name) || strings.HasPrefix(name, "~"):
		return name
	case name == "" || s.lost || len(s.dir)+len(name) > maxPathBytes:
		return ""
	case s.dir == "":
		return name
	}
	return path.Join(s.dir, name)
}

// literal returns the text of a word, or "" if the shell would expand it.
func literal(word *syntax.Word) string {
	var text strings.Builder
	for _, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if strings.ContainsAny(part.Value, `*?[{\`) {
				return ""
			}
			text.WriteString(part.Value)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			inner := literal(&syntax.Word{Parts: part.Parts})
			if inner == "" {
				return ""
			}
			text.WriteString(inner)
		default:
			return ""
		}
	}
	return text.String()
}
