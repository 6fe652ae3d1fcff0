package toolcall

import (
	"slices"
	"testing"

	"github.com/compactx/compactx/history"
)

type touch struct {
	path string
	use  Use
}

var calls = []struct {
	name, arguments string
	want            []touch
}{
	{"Read", `{"file_path":"/a.go","limit":20}`, []touch{{"/a.go", Read}}},
	{"edit", `{"filePath":"a.go","oldText":"\ud83d"}`, []touch{{"a.go", Changed}}},
	{"write", `{"path":"a.go","content":"cut sho`, nil},
	{"exec", `const p = "*** Begin Patch\n*** Update File: a.go\n@@\n-a\n+b\n*** End Patch"; await tools.exec_command({cmd: 'rm b.go'})`, []touch{{"a.go", Changed}, {"b.go", Removed}}},
	{"exec_command", `{"cmd":"cat a.go","workdir":"/src"}`, []touch{{"/src/a.go", Read}}},
	{"str_replace_editor", `{"command":"view","path":"a.go"}`, []touch{{"a.go", Read}}},
	{"delete_file", `{"target_file":"a.go"}`, []touch{{"a.go", Removed}}},
	{"Grep", `{"pattern":"x","path":"src"}`, nil},
	{"apply_patch", "*** Begin Patch\n*** Update File: a.go\n*** Delete File: b.go\n*** End Patch", []touch{{"a.go", Changed}, {"b.go", Removed}}},
	{"shell", `{"command":["bash","-lc","sed -n '1,20p' a.go | head -n 5"]}`, []touch{{"a.go", Read}}},
	{"exec_command", `{"cmd":"cd /src && sed -i 's/a/b/' a.go 2>/dev/null; echo x >> \"my log\""}`, []touch{{"/src/a.go", Changed}, {"/src/my log", Changed}}},
	{"bash", `{"command":"git mv a.go b.go lib/"}`, []touch{{"a.go", Removed}, {"b.go", Removed}, {"lib/a.go", Changed}, {"lib/b.go", Changed}}},
	{"bash", `{"command":"(cd web && npm test); sed -i s/a/b/ a.go b.go"}`, []touch{{"a.go", Changed}, {"b.go", Changed}}},
	{"bash", `{"command":"sed -i '' s/a/b/ a.go; git rm --cached .env; cd $TMP && rm b.go"}`, []touch{{"a.go", Changed}}},
	{"bash", `{"command":"rm $TMP/x *.o; echo 'rm a.go'; cat <<E\nrm b.go\nE"}`, nil},
}

func TestParse(t *testing.T) {
	for _, c := range calls {
		var got []touch
		for _, file := range Parse(history.Part{Name: c.name, Text: c.arguments}).Files {
			got = append(got, touch{file.Path, file.Use})
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s %s: got %v, want %v", c.name, c.arguments, got, c.want)
		}
	}
}

func TestACommandThatWritesIsNoMereLook(t *testing.T) {
	for command, want := range map[string]Effect{
		"sed -n 1p a.go": Looks, "sed --silent 1p a.go": Looks, "find . -executable": Looks,
		"sed -Ei s/a/b/ a.go": Runs, "sed --in-place=.old s/a/b/ a.go": Runs, "find . -execdir rm a.go +": Runs, "fd -x gofmt -w": Runs,
	} {
		got := parseShell(command)
		if got.Effect != want || len(got.Files) > 0 && (got.Files[0].Use == Read) != (want == Looks) {
			t.Errorf("%s: got %+v", command, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range calls {
		f.Add(c.name, c.arguments)
	}
	f.Fuzz(func(t *testing.T, name, arguments string) {
		for _, file := range Parse(history.Part{Name: name, Text: arguments}).Files {
			if file.Path == "" {
				t.Error("a file with no path")
			}
		}
	})
}

func TestOnlyTheHarnessSaysThatACommandFailed(t *testing.T) {
	const header = "Chunk ID: a\nWall time: 1.0 seconds\n"
	for _, c := range []struct {
		result history.Part
		want   Outcome
	}{
		{history.Part{Text: header + "Process exited with code 0\nOriginal token count: 4\nOutput:\nerror: a name\nProcess exited with code 1"},
			Outcome{Output: "error: a name\nProcess exited with code 1"}},
		{history.Part{Text: "Command: sh -c 'a\nb'\n" + header + "Process exited with code 2\nOutput:\n--- FAIL"}, Outcome{Output: "--- FAIL", Failed: true, Exit: 2}},
		{history.Part{Text: header + "Process running with session ID 7\nOutput:\n"}, Outcome{Job: "7"}},
		{history.Part{Text: `{"output":"no match","metadata":{"exit_code":1}}`}, Outcome{Output: "no match", Failed: true, Exit: 1}},
		{history.Part{Text: "Exit code 3\nboom", Failed: true}, Outcome{Output: "boom", Failed: true, Exit: 3}},
		{history.Part{Text: "Exit code 3\nis in this file"}, Outcome{Output: "Exit code 3\nis in this file"}},
		{history.Part{Text: "boom\n[exit code: 1]"}, Outcome{Output: "boom\n", Failed: true, Exit: 1}},
		{history.Part{Text: "Async agent launched successfully.\nagentId: a7f3 (internal)"}, Outcome{Job: "a7f3"}},
	} {
		if got := OutcomeOf(c.result); got != c.want {
			t.Errorf("%q: got %+v", c.result.Text, got)
		}
	}
}

func TestADiffHasOnlyWhatChanged(t *testing.T) {
	for _, arguments := range []string{
		`{"file_path":"a.go","old_string":"same\n\told()\n","new_string":"\tsame\n\tnew()\n"}`,
		`{"input":"*** Begin Patch\n*** Update File: a.go\n@@\n same\n-\told()\n+\tnew()\n*** End Patch"}`,
	} {
		if got := Parse(history.Part{Name: "edit", Text: arguments}).Files[0].Change.Diff(); got != "+new()\n-old()" {
			t.Errorf("%s: got %q", arguments, got)
		}
	}
}

func TestOnlyTheRemindersAtTheEndAreTakenOff(t *testing.T) {
	const reminder = "<system-reminder>\nA file has:\n<system-reminder>x</system-reminder>\n</system-reminder>"
	for output, want := range map[string]string{
		"Done.\n\n" + reminder + "\n" + reminder:                 "Done.",
		"Strip the <system-reminder> tags too.\n\n" + reminder:   "Strip the <system-reminder> tags too.",
		"Done.<system-reminder>Mind the tasks</system-reminder>": "Done.",
		reminder: "",
	} {
		if got := Plain(output); got != want {
			t.Errorf("%q gives %q", output, got)
		}
	}
}
