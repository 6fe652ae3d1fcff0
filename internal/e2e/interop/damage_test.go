package interop

import (
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

// Each kind of damage is done to the line of a prompt.
func TestDamageIsTreatedAsTheAgentTreatsIt(t *testing.T) {
	t.Parallel()
	logtest.Outside(t, "COMPACTX_TEST_RIGS")
	for _, c := range []struct{ agent, setting, marks string }{
		{"claude", "", `"parentUuid"`}, {"codex", "", `"response_item"`}, {"pi", "", `"message"`}, {"pi", "PI=pi-next", `"message"`},
	} {
		for damage, replacement := range map[string]string{
			"joined to the next": "$1$2", "joined to a record": `{"type":"note"}$1$2` + "\n", "cut short": "$1\n", "after zeros": "\x00\x00$1$2\n",
		} {
			t.Run(c.agent+c.setting+" "+damage, func(t *testing.T) {
				b := newBox(t)
				b.settings = strings.Fields(c.setting)
				b.drive(c.agent, nil, "-", "MARK-U-1 TOOLS 1", "MARK-U-2 TOOLS 2", "MARK-U-3 TOOLS 3")
				s := b.onlySession()
				name := s.id
				if c.agent == "pi" {
					name = s.path
				}
				b.edit(s, `(?m)^(\{.*`+c.marks+`.*)(MARK-U-2.*)\n`, replacement)
				report := b.compactx("show", s.path)
				shown, skipped := facts(report.Get("messages").Raw()), report.Get("skipped_lines")
				if sent := facts(lastOf(b.drive(c.agent, nil, name, "PROBE")).body.Raw()); !slices.Equal(shown, sent) || jsonl.Int(skipped.First()) == 0 {
					t.Errorf("shown: %v, skipping %s\n sent: %v", shown, skipped.Raw(), sent)
				}
			})
		}
	}
}
