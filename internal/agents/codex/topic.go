package codex

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

func (agent) TitleMark() string { return "thread_name_updated" }

func (agent) Title(r jsontree.Value) string {
	if payload := r.Get("payload"); payload.Get("type").Is("thread_name_updated") {
		return payload.Get("thread_name").Text()
	}
	return ""
}

func (agent) Prompt(r jsontree.Value) history.Message {
	if !r.Get("type").Is("response_item") || !r.Get("payload", "role").Is("user") {
		return history.Message{}
	}
	return parts(r.Get("payload"), false)
}
