package pi

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

func (agent) TitleMark() string { return "session_info" }

func (agent) Title(r jsontree.Value) string {
	if r.Get("type").Is("session_info") {
		return r.Get("name").Text()
	}
	return ""
}

func (agent) Prompt(r jsontree.Value) history.Message {
	if !r.Get("message", "role").Is("user") {
		return history.Message{}
	}
	return message(r, jsontree.Value{})
}
