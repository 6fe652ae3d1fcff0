package dsh

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

func (agent) TitleMark() string { return "session/title" }

func (agent) Title(r jsontree.Value) string {
	if r.Get("type").Is("session/title") {
		return r.Get("data", "title").Text()
	}
	return ""
}

func (agent) Prompt(r jsontree.Value) history.Message {
	if !r.Get("type").Is("user/message") {
		return history.Message{}
	}
	return readContent(r).Message
}
