package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fatih/color"
	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"github.com/compactx/compactx/internal/agents"
)

const (
	defaultColumns = 80
	// onScreen is how many sessions a terminal is shown. Up to half are of this folder.
	onScreen = 20
	// From these shares of its window, a session is shown as filling up and as nearly full.
	filling, nearlyFull = 70, 90
)

// A listing draws sessions under the folders that they work in.
type listing struct {
	home, here string
	now        time.Time
	columns    int
	terminal   bool

	idWidth, sizeWidth int // of the two columns that grow with what they hold
}

func (a *app) newListing(here string) listing {
	l := listing{home: a.home().Dir, here: here, now: time.Now(), columns: defaultColumns}
	if f, ok := a.stdout.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		columns, _, _ := term.GetSize(int(f.Fd())) // a terminal may not know
		l.columns, l.terminal = cmp.Or(columns, defaultColumns), true
	}
	return l
}

// paint colours text on a terminal. The library heeds NO_COLOR.
func (l listing) paint(text string, style ...color.Attribute) string {
	if !l.terminal || style == nil {
		return text
	}
	return color.New(style...).Sprint(text)
}

// latest returns those of the sessions that fit on a screen or two.
func (l listing) latest(sessions []agents.Session) (shown []agents.Session) {
	for _, s := range sessions {
		if len(shown) < onScreen/2 || len(shown) < onScreen && (l.here == "" || s.Project != l.here) {
			shown = append(shown, s)
		}
	}
	return shown
}

// print draws the folders in the order of their first sessions. omitted is how many are not among them.
func (l listing) print(out io.Writer, sessions []agents.Session, omitted int) error {
	var folders []string
	byFolder := map[string][]agents.Session{}
	l.idWidth, l.sizeWidth = len("ID"), len("TOKENS")
	for _, s := range sessions {
		if byFolder[s.Project] == nil {
			folders = append(folders, s.Project)
		}
		byFolder[s.Project] = append(byFolder[s.Project], s)
		l.idWidth, l.sizeWidth = max(l.idWidth, runewidth.StringWidth(cell(s.ShortID))), max(l.sizeWidth, len(number(s.Tokens)))
	}
	w := bufio.NewWriter(out)
	fmt.Fprintln(w, l.paint(fmt.Sprintf("  %-*s  AGENT   AGE  %*s  FULL  ABOUT", l.idWidth, "ID", l.sizeWidth, "TOKENS"), color.Faint))
	for _, folder := range folders {
		fmt.Fprintln(w, l.paint(l.heading(folder), color.Bold))
		for _, s := range byFolder[folder] {
			l.row(w, s)
		}
	}
	if omitted > 0 {
		fmt.Fprintln(w, l.paint(fmt.Sprintf("and %s older, which --all lists", number(omitted)), color.Faint))
	}
	if slices.ContainsFunc(sessions, func(s agents.Session) bool { return s.Stuck != "" }) {
		fmt.Fprintln(w, "\nTo cure a stuck session, quit its agent and run: compactx compact ID --in-place")
	}
	return outputError(w.Flush())
}

func (l listing) heading(folder string) string {
	name, note := cmp.Or(folder, "(no folder)"), ""
	if rest, ok := strings.CutPrefix(folder, l.home); ok && l.home != "" && (rest == "" || rest[0] == filepath.Separator) {
		name = "~" + rest
	}
	if folder != "" && folder == l.here {
		note = " (this folder)"
	}
	name = cell(name)
	if over := runewidth.StringWidth(name+note) - l.columns; over > 0 {
		name = runewidth.TruncateLeft(name, over+1, "…") // the end of a path says most
	}
	return name + note
}

func (l listing) row(w io.Writer, s agents.Session) {
	size, full, style := number(s.Tokens), "?", []color.Attribute(nil)
	switch percent := 100 * s.Tokens / max(1, s.Window); {
	case s.Tokens == 0 && s.Problem != nil:
		size, full = "-", "-"
	case s.Window > 0:
		full = fmt.Sprintf("%d%%", min(percent, 999))
		if percent >= nearlyFull {
			style = []color.Attribute{color.FgRed}
		} else if percent >= filling {
			style = []color.Attribute{color.FgYellow}
		}
	}
	id := runewidth.FillRight(cell(s.ShortID), l.idWidth)
	facts := fmt.Sprintf("  %-6s %4s  %*s  ", s.Agent, age(l.now.Sub(s.Modified)), l.sizeWidth, size)
	room := l.columns - l.idWidth - len(facts) - len("  100%  ")
	if s.ID == "" { // only its path can name it
		s.About = filepath.Join(filepath.Base(filepath.Dir(s.Path)), filepath.Base(s.Path))
	}
	about := runewidth.Truncate(cell(s.About), max(room, 1), "…")
	fmt.Fprintln(w, strings.TrimRight("  "+l.paint(id, color.FgCyan)+facts+l.paint(fmt.Sprintf("%4s", full), style...)+"  "+about, " "))

	note := func(text string, style color.Attribute) {
		fmt.Fprintln(w, l.paint(runewidth.Truncate("    └ "+cell(text), l.columns, "…"), style))
	}
	switch {
	case s.Problem != nil:
		note(fmt.Sprintf("not read: %s", strings.TrimSuffix(string(s.Problem.Code)+": "+s.Problem.Detail, ": ")), color.FgYellow)
	case s.Stuck != "":
		note("stuck: "+s.Stuck.Explain(), color.FgRed)
	}
}

// age writes a duration in at most four characters.
func age(d time.Duration) string {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	switch {
	case d < time.Minute:
		return "now"
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d < year:
		return fmt.Sprintf("%dd", d/day)
	}
	return fmt.Sprintf("%dy", d/year)
}
