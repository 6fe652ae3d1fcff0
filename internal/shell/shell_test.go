package shell

import "testing"

func TestLineSuitsTheShell(t *testing.T) {
	command := Command{Dir: `C:\Ann's & [co]`, Env: []string{`CODEX_HOME=D:\$x`}, Args: []string{"pi", "--session", `a’b.jsonl`}}
	for _, tc := range []struct{ goos, variable, want string }{
		{"darwin", "PROMPT", `cd "C:\\Ann's & [co]" && env 'CODEX_HOME=D:\$x' pi --session a’b.jsonl`},
		{"windows", "SHELL", `cd "C:\\Ann's & [co]" && env 'CODEX_HOME=D:\$x' pi --session a’b.jsonl`},
		{"windows", "PROMPT", `cd /d "C:\Ann's & [co]" && set "CODEX_HOME=D:\$x" && pi --session "a’b.jsonl"`},
		{"windows", "", `Set-Location -ErrorAction Stop -LiteralPath 'C:\Ann''s & [co]'; $env:CODEX_HOME = 'D:\$x'; pi --session 'a’’b.jsonl'`},
	} {
		getenv := func(name string) string { return map[string]string{tc.variable: "set"}[name] }
		if got := Of(tc.goos, getenv).Line(command); got != tc.want {
			t.Errorf("%s with %s:\ngot  %s\nwant %s", tc.goos, tc.variable, got, tc.want)
		}
	}
	if got := Cmd.Line(Command{Dir: `C:\" & calc & "`, Args: []string{"pi"}}); got != "" {
		t.Errorf("a folder that breaks out of its quotes: %s", got)
	}
}
