package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
)

// literals returns the string literals of a Go file.
func literals(t *testing.T, path string) (texts []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value)
			texts = append(texts, text)
		}
	}
	return texts
}

func TestEveryTermHasAFlagOrCommand(t *testing.T) {
	terms := literals(t, "../../internal/term/term.go")[1:] // the first is an import
	for _, term := range terms {
		if glossary[term] == "" {
			t.Errorf("the command line has no word for %q", term)
		}
		for _, other := range terms {
			if other != term && strings.Contains(other, term) {
				t.Errorf("%q would be reworded inside %q", term, other)
			}
		}
	}
}

func TestTheLibraryNamesNoFlag(t *testing.T) {
	// A flag or a command in a sentence, as opposed to an argument of some other program.
	commandLine := regexp.MustCompile("[a-z,] (--[a-z]|-o[ .])|`compactx ")
	for _, folder := range []string{"diag", "guard", "history", "host", "marker", "proof", "provider", "store", "txn", "internal/wire", "internal/agents"} {
		err := filepath.WalkDir("../../"+folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				for _, text := range literals(t, path) {
					if commandLine.MatchString(text) {
						t.Errorf("%s: %q", path, text)
					}
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestAStoredSessionIsOfferedItsPolicy(t *testing.T) {
	hint := describeFailure(offerPolicy(diag.New(diag.ReplayScopeMismatch, ""), "session:it's")).Hint
	if !strings.Contains(hint, "--visible-history") || !strings.HasSuffix(hint, `compactx policy "session:it's" on --accept-loss`) {
		t.Errorf("the hint is %q", hint)
	}
}
