package install

import (
	"bytes"
	_ "embed" // for the adapters
	"io"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/shell"
)

// The adapters. Each is joined to the bridge, as agents differ in what a file may import.
var (
	//go:embed adapters/bridge.js
	bridge string
	//go:embed adapters/node.js
	nodeHost string
	//go:embed adapters/claude.js
	claudeAdapter string
	//go:embed adapters/pi.js
	piAdapter string
	//go:embed adapters/dsh.js
	dshAdapter string
)

// Settings are what an adapter is told when it is installed.
type Settings struct {
	Version int             `json:"version"` // of the protocol
	Agent   string          `json:"agent"`
	Program string          `json:"program"`        // the path of compactx
	Store   string          `json:"store,omitzero"` // the journal, unless it is the default
	Model   string          `json:"model,omitzero"` // that writes the notes
	Tools   map[string]Tool `json:"tools"`          // by name
}

// A Tool is one that an adapter declares to the model.
type Tool struct {
	Description string         `json:"description"`
	Parameters  jsontext.Value `json:"parameters"`
}

// An Agent is a program that compactx can be installed into.
type Agent struct {
	Name  string // which is that of its command too
	Title string
	// Effect says what installing does, and Next what the user has to do then.
	Effect, Next string
	// TakesModel means that its adapter can call a model.
	TakesModel bool

	variable string   // of the environment, which moves its folder
	folder   []string // in the home folder
	files    func(folder string, s Settings) []part
}

// Folder returns where a user has the agent's settings, or "" if they have no home.
func (a Agent) Folder(home agentlog.Home) string { return home.Folder(a.variable, a.folder...) }

func (a Agent) parts(folder string, s Settings) []part {
	s.Agent = a.Name
	return a.files(folder, s)
}

// Installed returns the settings of the script that is in the agent's folder. They are
// zero if it has none.
func (a Agent) Installed(folder string) (s Settings) {
	content, _ := os.ReadFile(a.parts(folder, s)[0].path())
	if _, rest, found := bytes.Cut(content, []byte("\nconst settings = ")); found {
		_ = json.UnmarshalDecode(jsontext.NewDecoder(bytes.NewReader(rest)), &s)
	}
	return s
}

// Command returns the command that installs the adapter with the given model and journal.
func (a Agent) Command(s Settings) string {
	args := []string{"compactx", "install", a.Name}
	if s.Model != "" {
		args = append(args, "--model", s.Model)
	}
	if s.Store != "" {
		args = append(args, "--store", s.Store)
	}
	return shell.Of(runtime.GOOS, os.Getenv).Line(shell.Command{Args: args})
}

const takesOver = "/compact and automatic compaction give compactx's checkpoint, and the model has a recall tool."

// Agents are all of them.
var Agents = []Agent{
	{
		Name: "claude", Title: "Claude Code", variable: "CLAUDE_CONFIG_DIR", folder: []string{".claude"}, files: claudeParts,
		Effect: takesOver, Next: "Restart Claude Code. It needs version 2.1.287 or later.", TakesModel: true,
	},
	{
		Name: "pi", Title: "pi", variable: "PI_CODING_AGENT_DIR", folder: []string{".pi", "agent"}, files: piParts,
		Effect: takesOver, Next: "Restart pi, or type /reload.", TakesModel: true,
	},
	{
		Name: "dsh", Title: "DSH", variable: "DSH_HOME", folder: []string{".dsh"}, files: dshParts,
		Effect: takesOver, Next: "Restart DSH.", TakesModel: true,
	},
	{
		Name: "codex", Title: "Codex", variable: "CODEX_HOME", folder: []string{".codex"}, files: codexParts,
		Effect: "Codex keeps its own compaction. After each one, a hook puts back your words and the state of the work, and the model has a recall tool.",
		Next:   "Restart Codex, and trust the new hook when it asks, or under /hooks. It skips the hook until you do.",
	},
}

// quoted writes a value as JSON, which for strings and lists of them is JavaScript, YAML and TOML too.
func quoted[T any](v T) string {
	text, _ := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // ours always can be
	return string(text)
}

func script(s Settings, sources ...string) string {
	return strings.Replace(bridge, "SETTINGS", quoted(s), 1) + strings.Join(sources, "")
}

// Claude Code loads a plugin from its folder of skills with no entry in any settings.
func claudeParts(folder string, s Settings) []part {
	in := func(path ...string) string {
		return filepath.Join(folder, "skills", "compactx", filepath.Join(path...))
	}
	const description = `"description": "Compacts with compactx. ` + signature + `."`
	return []part{
		ownFile{in("hooks", "compactx.js"), script(s, claudeAdapter)},
		ownFile{in("hooks", "hooks.json"), `{` + description + `, "modules": ["./compactx.js"]}` + "\n"},
		ownFile{in(".claude-plugin", "plugin.json"), `{"name": "compactx", ` + description + `}` + "\n"},
	}
}

func piParts(folder string, s Settings) []part {
	return []part{ownFile{filepath.Join(folder, "extensions", "compactx.js"), script(s, nodeHost, piAdapter)}}
}

// The patch in DSH's home is applied to every profile.
func dshParts(folder string, s Settings) []part {
	plugin := filepath.Join(folder, "compactx.mjs")
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(plugin), "/")}
	return []part{ownFile{plugin, script(s, nodeHost, dshAdapter)}, entries{
		at:      filepath.Join(folder, "cordis.patch.yml"),
		lines:   []string{"- insert: [{id: compactx, name: " + quoted(address.String()) + "}]"},
		starts:  func(line string) bool { return strings.HasPrefix(strings.TrimPrefix(line, byteOrderMark), "-") },
		extends: func(string) bool { return false },
		empty:   "[]",
		check:   checkPatch,
	}}
}

// checkPatch wants one list. Unmarshal would stop at the end of a first, and be content.
func checkPatch(content []byte) error {
	var patch, more []yaml.Node
	d := yaml.NewDecoder(bytes.NewReader(content))
	if err := d.Decode(&patch); err != nil {
		return err
	}
	if err := d.Decode(&more); !errors.Is(err, io.EOF) {
		return errors.New("there is more than one list")
	}
	return nil
}

func codexParts(folder string, s Settings) []part {
	const server = "mcp_servers.compactx"
	sh := shell.Bash
	if runtime.GOOS == "windows" {
		sh = shell.Cmd
	}
	hook := sh.Line(shell.Command{Args: []string{s.Program, "adapter", "codex-hook"}})
	return []part{entries{
		at: filepath.Join(folder, "config.toml"),
		lines: []string{
			"[" + server + "]",
			"command = " + quoted(s.Program),
			"args = " + quoted([]string{"adapter", "codex-mcp", folder}),
			"[[hooks.SessionStart]]",
			`matcher = "compact"`,
			// Without the limit, Codex would cut the text to about 2,500 tokens.
			`hooks = [{type = "command", command = ` + quoted(hook) + `, additionalContextLimit = 0}]`,
		},
		starts:  func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "[") },
		extends: func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "["+server+".") },
		check:   checkConfig,
	}}
}

func checkConfig(content []byte) error {
	var tables map[string]any // a struct would let a table that it lacks be defined twice
	err := toml.Unmarshal(bytes.TrimPrefix(content, []byte(byteOrderMark)), &tables)
	if syntax := (*toml.DecodeError)(nil); errors.As(err, &syntax) {
		line, _ := syntax.Position()
		return errors.Wrapf(err, "line %d", line)
	}
	return err
}
