package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// instant answers a Chat Completions request as soon as it has read it, with a few
// quotations and a count of a token for three bytes.
func instant(w http.ResponseWriter, r *http.Request) {
	const places, placeBytes = 8, 1024
	var notes strings.Builder
	read, size := make([]byte, placeBytes), r.ContentLength
	for range places {
		_, _ = io.CopyN(io.Discard, r.Body, size/places-placeBytes)
		n, _ := io.ReadFull(r.Body, read)
		notes.WriteString(mockprovider.Notes(strings.ReplaceAll(string(read[:n]), `\n`, " "), 2))
	}
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":%s},"finish_reason":"stop"}],"usage":{"prompt_tokens":%d,"completion_tokens":200}}`+"\n\ndata: [DONE]\n\n", quote(notes.String()), size/3)
}

// timeDSH measures us beside the real DSH, on a log from the rig's generator.
func (b *workbench) timeDSH(rigs string) {
	server := httptest.NewServer(http.HandlerFunc(instant))
	defer server.Close()
	overHTTP := []string{"--provider", "openai", "--model", "m", "--base-url", server.URL, "--context-window", "850000", "--max-calls", "256"}

	heading("A DSH log", "Contender", "23 MB", "230 MB")
	small, large := b.generateDSH(rigs, 23), b.generateDSH(rigs, 230)
	// The contenders take turns, so that a machine which slows down is slow for all of them.
	var theirs, withModel, byRule []cost
	for range 2*runs + 1 {
		theirs = append(theirs, b.runDSH(rigs, small))
		withModel, byRule = append(withModel, b.compactCopy(small, overHTTP...)), append(byRule, b.compactCopy(small))
	}
	row("DSH, after it has booted", middle(theirs).String(), "")
	row("compactx, an instant provider", middle(withModel).String(), b.timeCompact(large, overHTTP...).String())
	row("compactx, extractive", middle(byRule).String(), b.timeCompact(large).String())
	row("`plan`", b.time("plan", small, "--context-window", "850000").String(), "")
	row("`show`", b.time("show", small).String(), "")
	b.run("compact", small, "--in-place", "--closed")
	row("`recall`", b.time("recall", small, "connection refused").String(), "")
}

func (b *workbench) rig(rigs, program string, args ...string) []byte {
	cmd := exec.CommandContext(b.ctx, filepath.Join(rigs, program), args...)
	cmd.Env = []string{"PATH=" + filepath.Join(rigs, "node", "bin") + ":" + os.Getenv("PATH"), "PI=pi-next"}
	out, err := cmd.Output()
	b.check(errors.Wrap(err, program))
	return out
}

func (b *workbench) generateDSH(rigs string, megabytes int) string {
	root := b.path("dsh", strconv.Itoa(megabytes))
	b.rig(rigs, "node/bin/node", filepath.Join(rigs, "dsh", "gen.mjs"), root, b.path("run", "app"), strconv.Itoa(megabytes))
	logs, _ := filepath.Glob(filepath.Join(root, "*", "*", "session.jsonl.zstd"))
	if len(logs) != 1 {
		b.check(errors.New("the generator wrote no log"))
		return ""
	}
	return logs[0]
}

// dshReport matches how long DSH took to open, measure and compact, and its peak memory.
var dshReport = regexp.MustCompile(`\[(\d+)ms\] open.*\n\[(\d+)ms\] measure.*\n\[(\d+)ms\] /compact \{"kind":"success".*\npeak rss (\d+)MiB`)

func (b *workbench) runDSH(rigs, log string) (c cost) {
	project := filepath.Base(filepath.Dir(filepath.Dir(log)))
	b.check(copyFile(b.path("run", "home", ".dsh", "sessions", project, "session-bench", filepath.Base(log)), log))
	out := b.rig(rigs, "dsh/run.sh", b.path("run"), "SID=session-bench", "RESUME=1", "QUIET=1", `STEPS=["!measure","/compact"]`,
		"--", "--profile", "headless", "--patch", "../driver.yml", "x")
	figures := dshReport.FindSubmatch(out)
	if figures == nil {
		b.check(errors.Newf("DSH did not compact: %s", out))
		return c
	}
	for _, millis := range figures[1:4] {
		step, _ := time.ParseDuration(string(millis) + "ms")
		c.time += step
	}
	c.mib, _ = strconv.ParseInt(string(figures[4]), 10, 64)
	return c
}
