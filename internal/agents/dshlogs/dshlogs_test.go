package dshlogs_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/internal/agents/dshlogs"
	"github.com/compactx/compactx/internal/atomicfile"
	"github.com/compactx/compactx/internal/testkit/dshtest"
	"github.com/compactx/compactx/internal/testkit/logtest"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

// A parent asks for its children, and remembers the routes that they were given.
type parent struct {
	*testing.T
	*dshlogs.Family
	compactor *subagent.Compactor
	options   txn.Options
	routes    []subagent.Route
	meanwhile func() // runs once a child is held
}

func open(t *testing.T, path string) *parent {
	p := &parent{T: t, Family: testdb.Must(dshlogs.Open(path, dshlogs.Options{Closed: true})), meanwhile: func() {}}
	config := p.Config()
	config.Journal = new(store.Memory)
	config.Engine = func(_ context.Context, route subagent.Route) (txn.Summarizer, txn.Options, error) {
		p.routes = append(p.routes, route)
		p.meanwhile()
		return extractive.Summarizer{}, p.options, nil
	}
	p.compactor = testdb.Must(subagent.New(config))
	return p
}

func (p *parent) expect(id string, want subagent.Outcome) subagent.Result {
	p.Helper()
	result, _ := p.compactor.Compact(p.Context(), p.Caller(), id)
	if result.Outcome != want {
		p.Errorf("want %s: %v", want, result)
	}
	return result
}

func (p *parent) children() string {
	var lines []string
	for _, child := range testdb.Must(p.compactor.Children(p.Context(), p.Caller())) {
		lines = append(lines, child.ID+" "+string(child.Mode))
	}
	return strings.Join(lines, ", ")
}

// expectSummary checks that a log has grown, and has the summary where the result says.
func expectSummary(t *testing.T, before, after []byte, result subagent.Result) {
	t.Helper()
	added, grew := bytes.CutPrefix(after, before)
	if plain, err := testdb.Must(zstd.NewReader(nil)).DecodeAll(added, nil); err == nil {
		added = plain
	}
	if !grew || result.ReplacedItems == 0 || !bytes.Contains(added, fmt.Appendf(nil, `"compaction/summary","seq":%d,`, result.SummarySeq)) {
		t.Errorf("%v, and the log gained:\n%.500s", result, added)
	}
}

func TestDecisionTable(t *testing.T) {
	const seeded = `,"isSeeded":true`
	descriptor := func(data string) []string { return []string{"subagent/descriptor " + data} }
	for name, row := range map[string]struct {
		child dshtest.Session
		want  subagent.Outcome
	}{
		"continuable":        {dshtest.Child("c", "p"), subagent.Compacted},
		"with a preset":      {dshtest.Session{ID: "c", Parent: "p", Header: `,"agentPreset":"x"`, Events: []string{dshtest.Continuable}}, subagent.Compacted},
		"absent":             {dshtest.Child("other", "p"), "unknown-session"},
		"another's":          {dshtest.Child("c", "q"), "not-authorized"},
		"a user's fork":      {dshtest.Session{ID: "c", Header: `,"parentSession":"p"`, Events: []string{dshtest.Continuable}}, "not-authorized"},
		"no descriptor":      {dshtest.Session{ID: "c", Parent: "p"}, "unsupported-target"},
		"one-shot":           {dshtest.Session{ID: "c", Parent: "p", Events: []string{dshtest.OneShot}}, "unsupported-target"},
		"malformed":          {dshtest.Session{ID: "c", Parent: "p", Events: descriptor(`[]`)}, "unsupported-target"},
		"a later version":    {dshtest.Session{ID: "c", Parent: "p", Events: descriptor(`{"version":4,"mode":"continuable"}`)}, "unsupported-target"},
		"inherited only":     {dshtest.Session{ID: "c", Parent: "p", Header: seeded, Events: []string{dshtest.Continuable, dshtest.EndOfSeed}}, "unsupported-target"},
		"inherited input":    {dshtest.Session{ID: "c", Parent: "p", Header: seeded, Events: []string{dshtest.Pending, dshtest.EndOfSeed, dshtest.Continuable}}, subagent.Compacted},
		"pending input":      {dshtest.Child("c", "p", dshtest.Pending), "pending-input"},
		"unverifiable inbox": {dshtest.Child("c", "p", `agent/inbox/spliced {"target":"next-turn","start":5,"inserted":[]}`), "pending-input"},
	} {
		t.Run(name, func(t *testing.T) {
			project := t.TempDir()
			path := row.child.Write(t, project)
			before := testdb.Must(os.ReadFile(path))
			result := open(t, dshtest.Session{ID: "p"}.Write(t, project)).expect("c", row.want)
			if after := testdb.Must(os.ReadFile(path)); row.want == subagent.Compacted {
				expectSummary(t, before, after, result)
			} else if !bytes.Equal(before, after) || len(testdb.Must(os.ReadDir(filepath.Dir(path)))) != 1 {
				t.Error("a child that was refused was written, or locked")
			}
		})
	}
}

func TestOnlyDirectChildrenAreReached(t *testing.T) {
	root := t.TempDir()
	project := filepath.Join(root, "app")
	p := open(t, dshtest.Session{ID: "p"}.Write(t, project))
	child := dshtest.Child("c", "p").Write(t, project)
	dshtest.Child("grandchild", "c").Write(t, project)
	dshtest.Child("abroad", "p").Write(t, filepath.Join(root, "other"))
	damaged := dshtest.Child("damaged", "p", "note }").Write(t, project)
	testdb.Check(os.WriteFile(filepath.Join(project, "notes.txt"), nil, 0o600))
	testdb.Check(os.WriteFile(dshtest.Child("headless", "p").Write(t, project), []byte("{}\n"), 0o600))
	// An upgrade's leftover, and a backup.
	testdb.Check(os.WriteFile(filepath.Join(project, "c", "session.jsonl"), testdb.Must(os.ReadFile(damaged)), 0o600))
	testdb.Check(os.WriteFile(child+".bak", testdb.Must(os.ReadFile(damaged)), 0o600))

	if got := p.children(); got != "c continuable, damaged , headless " {
		t.Errorf("children: %s", got)
	}
	for id, want := range map[string]diag.Code{
		"p": diag.NotAuthorized, "grandchild": diag.NotAuthorized, "abroad": diag.UnknownSession, "../other/abroad": diag.UnknownSession,
		"..": diag.UnknownSession, "*": diag.UnknownSession, "./c": diag.UnknownSession, "c\x00": diag.UnknownSession, child: diag.UnknownSession,
	} {
		p.expect(id, subagent.Outcome(want))
		_, err := p.Child(t.Context(), id)
		testdb.WantCode(t, err, want)
	}
	testdb.WantCode(t, p.expect("damaged", "input").Failure, diag.InputMalformed)
	testdb.WantCode(t, p.expect("headless", "input").Failure, diag.FormatUnknown)

	testdb.Check(os.CopyFS(filepath.Join(project, "copy"), os.DirFS(filepath.Dir(child))))
	testdb.WantCode(t, p.expect("c", "usage").Failure, diag.SessionAmbiguous)
}

func TestListingSaysWhoIsLiveAndWhoIsDamaged(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("DSH's lock is not a file there")
	}
	project := t.TempDir()
	p := open(t, dshtest.Session{ID: "p"}.Write(t, project))
	write := func(id, old, replacement string) string {
		path := dshtest.Child(id, "p").Write(t, project)
		testdb.Check(os.WriteFile(path, bytes.Replace(testdb.Must(os.ReadFile(path)), []byte(old), []byte(replacement), 1), 0o600))
		return filepath.Dir(path)
	}
	write("bad-event", `"seq":0`, `"seq":9`)
	write("bad-header", `"parentSession"`, "\n")
	write("early", `"version":3`, `"version":2`)
	finished := write("finished", "", "")
	unlock := testdb.Must(atomicfile.TryLock(filepath.Join(write("loaded", "", ""), "session.lock")))
	expect := func(want string) {
		t.Helper()
		var got []string
		for _, child := range testdb.Must(p.compactor.Children(t.Context(), p.Caller())) {
			got = append(got, child.ID+" "+string(child.State))
		}
		if strings.Join(got, ", ") != "bad-event damaged, bad-header damaged, early unknown, finished persisted, loaded "+want {
			t.Errorf("children: %q", got)
		}
	}
	expect("live")
	testdb.Check(unlock())
	expect("persisted")
	if len(testdb.Must(os.ReadDir(finished))) != 1 {
		t.Error("listing left a file behind")
	}
	testdb.WantCode(t, p.expect("bad-header", "input").Failure, diag.InputMalformed)
}

func TestChildRunsOnItsOwnRoute(t *testing.T) {
	project := t.TempDir()
	p := open(t, dshtest.Session{ID: "p"}.Write(t, project))
	dshtest.Child("named", "p").Write(t, project)
	dshtest.Session{ID: "unnamed", Parent: "p", Events: []string{`subagent/descriptor {"version":2,"mode":"continuable"}`}}.Write(t, project)
	p.expect("named", subagent.Compacted)
	p.expect("unnamed", subagent.Compacted)
	if want := []subagent.Route{{Model: "child-model", Window: 8000}, {Model: "model-of-unnamed", Window: 8000}}; !slices.Equal(p.routes, want) {
		t.Errorf("routes: %+v", p.routes)
	}
}

func TestDSHsLockIsRespectedHeldAndReleased(t *testing.T) {
	project := t.TempDir()
	p := open(t, dshtest.Session{ID: "p"}.Write(t, project))
	lock := filepath.Join(filepath.Dir(dshtest.Child("c", "p").Write(t, project)), "session.lock")

	unlock := testdb.Must(atomicfile.TryLock(lock))
	p.expect("c", "busy-target")
	testdb.Check(unlock())

	p.meanwhile = func() {
		if _, err := atomicfile.TryLock(lock); err == nil {
			t.Error("DSH could load the child during its compaction")
		}
	}
	p.options.MaxCalls = -1
	p.expect("c", "usage")
	testdb.Check(testdb.Must(atomicfile.TryLock(lock))())
	p.options.MaxCalls = 0
	p.expect("c", subagent.Compacted)
	testdb.Check(testdb.Must(atomicfile.TryLock(lock))())
}

func TestInputThatArrivesMeanwhileIsKept(t *testing.T) {
	project := t.TempDir()
	p := open(t, dshtest.Session{ID: "p"}.Write(t, project))
	dshtest.Child("c", "p").Write(t, project)
	p.meanwhile = func() { dshtest.Child("c", "p", dshtest.Pending).Write(t, project) }
	p.expect("c", subagent.Compacted)
	p.expect("c", "pending-input")
}

func TestLogsAsEditorsSaveThem(t *testing.T) {
	project := t.TempDir()
	paths := []string{dshtest.Session{ID: "p"}.Write(t, project), dshtest.Child("c", "p").Write(t, project)}
	for _, path := range paths {
		testdb.Check(os.WriteFile(path, append([]byte("\uFEFF"), bytes.ReplaceAll(testdb.Must(os.ReadFile(path)), []byte("\n"), []byte("\r\n\r\n"))...), 0o600))
	}
	before := testdb.Must(os.ReadFile(paths[1]))
	result := open(t, paths[0]).expect("c", subagent.Compacted)
	expectSummary(t, before, testdb.Must(os.ReadFile(paths[1])), result)
}

func TestRealLogs(t *testing.T) {
	const child, fork = "0ca74344-46ba-4e55-831c-203045aa0849", "cbc6840c-2a31-48ca-83ce-55bf72c0b32c"
	project := t.TempDir()
	testdb.Check(os.CopyFS(project, os.DirFS(filepath.Join(logtest.Outside(t, "COMPACTX_TEST_CORPUS"), "sessions/dsh/--home-dev-app--"))))
	log := func(id string) string { return filepath.Join(project, id, "session.jsonl.zstd") }

	for _, entry := range testdb.Must(os.ReadDir(project)) {
		want := ""
		if entry.Name() == "parent" {
			want = child + " continuable, " + fork + " one-shot"
		}
		p := open(t, log(entry.Name()))
		if got := p.children(); got != want {
			t.Errorf("children of %s: %s", entry.Name(), got)
		}
		if want == "" {
			p.expect(child, "not-authorized")
		}
	}
	p := open(t, log("parent"))
	p.expect(fork, "unsupported-target")
	p.expect("pending-inbox", "not-authorized")
	p.expect(child, subagent.NothingToCompact) // it read one short file
	if want := (subagent.Route{Provider: "deepseek-official", Model: "deepseek-v4-flash", Window: 1_000_000}); p.routes[0] != want {
		t.Errorf("route: %+v", p.routes[0])
	}

	// No real child has pending input or a long history, so real logs that do are adopted.
	adopt := func(id string) []byte {
		plain := testdb.Must(testdb.Must(zstd.NewReader(nil)).DecodeAll(testdb.Must(os.ReadFile(log(id))), nil))
		lines := strings.SplitAfterN(string(plain), "\n", 3) // the first event is a setting, which can go
		header := strings.Replace(lines[0], `"delegationDepth":0`, `"parentSession":"parent","origin":"subagent","delegationDepth":1`, 1)
		events := `{"type":"subagent/descriptor","seq":0,"time":1,"data":{"version":2,"mode":"continuable"}}` + "\n" + lines[2]
		encoder := testdb.Must(zstd.NewWriter(nil))
		framed := encoder.EncodeAll([]byte(events), encoder.EncodeAll([]byte(header), nil))
		testdb.Check(os.WriteFile(log(id), framed, 0o600))
		return framed
	}
	before := adopt("pending-inbox")
	if p.expect("pending-inbox", "pending-input"); !bytes.Equal(before, testdb.Must(os.ReadFile(log("pending-inbox")))) {
		t.Error("a child with pending input was written")
	}
	before, p.options.KeepTokens = adopt("stuck"), 1000
	result := p.expect("stuck", subagent.Compacted)
	expectSummary(t, before, testdb.Must(os.ReadFile(log("stuck"))), result)
}
