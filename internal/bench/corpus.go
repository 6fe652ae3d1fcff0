package main

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compactx/compactx/internal/excerpt"
)

// maxRead is the most of a file that one tool result holds, as agents limit it.
const maxRead = 24 << 10

// A turn is a request, the file that the agent read for it, and its answer.
type turn struct{ id, request, arguments, file, answer string }

// A corpus is the Go distribution's hand-written sources but for tests, in a fixed random order.
type corpus struct {
	root  string
	paths []string
}

func openCorpus(ctx context.Context) (corpus, error) {
	out, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return corpus{}, err
	}
	c := corpus{root: filepath.Join(strings.TrimSpace(string(out)), "src")}
	err = fs.WalkDir(os.DirFS(c.root), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.Contains(path, "testdata") {
			c.paths = append(c.paths, path)
		}
		return err
	})
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(c.paths), func(i, j int) { c.paths[i], c.paths[j] = c.paths[j], c.paths[i] })
	return c, err
}

// turns yields turns without end, starting over when every file has been read.
func (c corpus) turns() iter.Seq[turn] {
	return func(yield func(turn) bool) {
		n := 0
		for {
			for path := range slices.Values(c.paths) {
				data, err := os.ReadFile(filepath.Join(c.root, path))
				text := strings.ToValidUTF8(string(data), "?")
				if err != nil || strings.Contains(text, "DO NOT EDIT") {
					continue
				}
				for offset := 0; offset < len(text); n++ {
					piece := text[offset : offset+excerpt.Cut(text[offset:], maxRead)]
					if !yield(turn{
						id:        fmt.Sprintf("call_%06d", n),
						request:   fmt.Sprintf("Read %s from byte %d and tell me whether it needs changing.", path, offset),
						arguments: fmt.Sprintf(`{"path":%q,"offset":%d}`, path, offset),
						file:      piece,
						answer:    fmt.Sprintf("I read %d lines of %s. Nothing in them needs to change.", strings.Count(piece, "\n"), path),
					}) {
						return
					}
					offset += len(piece)
				}
			}
		}
	}
}
