package claude

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

// titleTypes are those of the records that name a session.
var titleTypes = [...]string{"ai-title", "custom-title"}

func (agent) TitleMark() string { return `-title"` }

func (agent) Title(r jsontree.Value) string {
	return r.Get("customTitle").Or(r.Get("aiTitle")).Text()
}

func (agent) Prompt(r jsontree.Value) history.Message {
	if !r.Get("type").Is("user") {
		return history.Message{}
	}
	return message(r, false)
}
