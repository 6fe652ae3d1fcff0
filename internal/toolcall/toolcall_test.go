package toolcall

import (
	"slices"
	"testing"

	"github.com/compactx/compactx/history"
)

var calls = []struct {
	name, arguments string
	want            []File
}{
	{"Read", `{"file_path":"/a.go","limit":20}`, []File{{"/a.go", Read}}},
	{"edit", `{"filePath":"a.go","oldText":"\ud83d"}`, []File{{"a.go", Changed}}},
	{"write", `{"path":"a.go","content":"cut sho`, []File{{"a.go", Changed}}},
	{"str_replace_editor", `{"command":"view","path":"a.go"}`, []File{{"a.go", Read}}},
	{"delete_file", `{"target_file":"a.go"}`, []File{{"a.go", Removed}}},
	{"Grep", `{"pattern":"x","path":"src"}`, nil},
	{"apply_patch", "*** Begin Patch\n*** Update File: a.go\n*** Delete File: b.go\n*** End Patch", []File{{"a.go", Changed}, {"b.go", Removed}}},
	{"shell", `{"command":["bash","-lc","sed -n '1,20p' a.go | head -n 5"]}`, []File{{"a.go", Read}}},
	{"exec_command", `{"cmd":"cd /src && sed -i 's/a/b/' a.go 2>/dev/null; echo x >> \"my log\""}`, []File{{"/src/a.go", Changed}, {"/src/my log", Changed}}},
	{"bash", `{"command":"git mv a.go b.go lib/"}`, []File{{"a.go", Removed}, {"b.go", Removed}, {"lib/a.go", Changed}, {"lib/b.go", Changed}}},
	{"bash", `{"command":"(cd web && npm test); sed -i s/a/b/ a.go b.go"}`, []File{{"a.go", Changed}, {"b.go", Changed}}},
	{"bash", `{"command":"sed -i '' s/a/b/ a.go; git rm --cached .env; cd $TMP && rm b.go"}`, []File{{"a.go", Changed}}},
	{"bash", `{"command":"rm $TMP/x *.o; echo 'rm a.go'; cat <<E\nrm b.go\nE"}`, nil},
}

func TestParse(t *testing.T) {
	for _, c := range calls {
		if got := Parse(history.Part{Name: c.name, Text: c.arguments}).Files; !slices.Equal(got, c.want) {
			t.Errorf("%s %s: got %v, want %v", c.name, c.arguments, got, c.want)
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
