// Package dshtest writes small families of DSH sessions for tests.
package dshtest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Events that a [Session] may end with, as a type and its data.
const (
	Continuable = `subagent/descriptor {"version":3,"mode":"continuable","provider":"spawn","label":"Review\u001b[2J","agentModel":"child-model"}`
	OneShot     = `subagent/descriptor {"version":3,"mode":"one-shot","provider":"fork"}`
	Pending     = `agent/inbox/spliced {"target":"next-step","start":0,"inserted":[{"role":"user","content":[]}]}`
	EndOfSeed   = `session/end-seed {"inherited":true}`
)

// Turns is how many turns a session has: about twice its window of 8,000 tokens.
const Turns = 12

// A Session is a log in format 3, which DSH locks. Its model is "model-of-ID",
// and its first reply holds "secret-of-ID".
type Session struct {
	ID     string
	Parent string // that it is a subagent of
	Header string // further members, each after a comma
	Events []string
}

// Write puts the session in a project's folder, and returns the path of its log.
func (s Session) Write(t testing.TB, project string) string {
	t.Helper()
	if s.Parent != "" {
		s.Header += fmt.Sprintf(`,"parentSession":%q,"origin":"subagent"`, s.Parent)
	}
	log := bytes.NewBufferString(fmt.Sprintf(`{"type":"session","version":3,"id":%q,"createdAt":1%s}`+"\n", s.ID, s.Header))
	seq := 0
	add := func(event, envelope string) {
		kind, data, _ := strings.Cut(event, " ")
		fmt.Fprintf(log, `{"type":%q,"seq":%d,"time":1,"data":%s%s}`+"\n", kind, seq, data, envelope)
		seq++
	}
	say := func(role, source, text string) string {
		return fmt.Sprintf(`{"id":"m%d","role":%q,"source":{"kind":%q},"content":[{"type":"text","text":%q}]}`, seq, role, source, text)
	}
	add(`request/header {"header":{"config":{"model":"model-of-`+s.ID+`"}}}`, "")
	add(`request/context {"contextWindow":8000}`, "")
	for turn := range Turns {
		reply := strings.Repeat(fmt.Sprintf("File %d has no fault in it.\n", turn), 150)
		if turn == 0 {
			reply += "secret-of-" + s.ID
		}
		add("user/message "+say("user", "user", fmt.Sprintf("Check file %d.", turn)), `,"surfaceOp":"append"`)
		add(`assistant/message {"message":`+say("assistant", "model", reply)+`}`, `,"surfaceOp":"append"`)
	}
	for _, event := range s.Events {
		add(event, "")
	}
	path := filepath.Join(project, s.ID, "session.v3.jsonl")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, log.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Child returns a continuable child whose log ends with events.
func Child(id, parent string, events ...string) Session {
	return Session{ID: id, Parent: parent, Events: append([]string{Continuable}, events...)}
}
