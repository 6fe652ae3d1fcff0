package install

import (
	"slices"
	"strings"

	"github.com/compactx/compactx/diag"
)

// Each of our lines in a user's file ends in a comment. A block between two marks
// would not do, since agents write their own settings in among ours.
const (
	mark = " # compactx"
	// madeMark says that there was no file before.
	madeMark = " # new file" + mark
	// emptyMark puts a line out of the way that says that the file has no entries.
	emptyMark = "# compactx was installed in place of: "
)

// entries are a part that is some lines at the end of a user's settings.
type entries struct {
	at    string
	lines []string
	// starts reports whether a line starts an entry, and extends whether that entry
	// means nothing without ours.
	starts, extends func(line string) bool
	// empty is a line that stands for no entries, and cannot have any after it. It may be "".
	empty string
	// check returns an error if the agent could not load a file.
	check func(content []byte) error
}

func (e entries) path() string { return e.at }

func isOurs(line string) bool { return strings.HasSuffix(strings.TrimRight(line, "\r"), mark) }

func (e entries) install(now []byte) ([]byte, error) {
	lines := strings.Split(string(now), "\n")
	made := now == nil || strings.Contains(string(now), madeMark)
	ours := make([]string, len(e.lines))
	for i, line := range e.lines {
		if ours[i] = line + mark; i == 0 && made {
			ours[i] = line + madeMark
		}
	}
	var places []int
	for i, line := range lines {
		if isOurs(line) {
			places = append(places, i)
		}
	}
	if len(places) == len(ours) { // they keep their places, and whatever was added among them
		for i, place := range places {
			if strings.TrimRight(lines[place], "\r") != ours[i] {
				lines[place] = ours[i]
			}
		}
	} else {
		lines = e.appendTo(e.without(lines), ours)
	}
	wanted := []byte(strings.Join(lines, "\n"))
	if err := e.check(wanted); err != nil {
		return nil, diag.Wrap(err, diag.SettingsConflict, "%s would not load with compactx's lines at its end: %v", e.at, err)
	}
	return wanted, nil
}

// appendTo keeps the file's last line break last, or the lack of one.
func (e entries) appendTo(lines, ours []string) []string {
	for i, line := range lines {
		if rest, bom := strings.CutPrefix(line, byteOrderMark); e.empty != "" && strings.TrimRight(rest, " \r") == e.empty {
			if lines[i] = emptyMark + rest; bom {
				lines[i] = byteOrderMark + lines[i]
			}
		}
	}
	end := len(lines)
	if lines[end-1] == "" {
		end--
	}
	return slices.Insert(lines, end, ours...)
}

const byteOrderMark = "\uFEFF"

func (e entries) uninstall(now []byte) ([]byte, error) {
	rest := strings.Join(e.without(strings.Split(string(now), "\n")), "\n")
	if now == nil || rest == "" && strings.Contains(string(now), madeMark) {
		return nil, nil
	}
	return []byte(rest), nil
}

// without returns the lines that are not ours. A setting that was added to one of our
// entries goes too, or it would fall to the entry before.
func (e entries) without(lines []string) (rest []string) {
	installed, inOurs, others := slices.ContainsFunc(lines, isOurs), false, false
	for _, line := range lines {
		if e.starts(line) {
			inOurs = isOurs(line) || installed && e.extends(line)
			others = others || !inOurs
		}
		text := strings.TrimSpace(line)
		if setting := text != "" && !strings.HasPrefix(text, "#"); !isOurs(line) && (!inOurs || !setting) {
			rest = append(rest, line)
		}
	}
	for i := range rest {
		if !others {
			rest[i] = strings.Replace(rest[i], emptyMark, "", 1)
		}
	}
	if len(rest) == 0 {
		return []string{""}
	}
	return rest
}
