package claude

import (
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

var wire = anthropic.Format.(msgjson.Format)

// message reads a record that is sent. A summary that a plugin supplied bears no
// mark but its place, just after a boundary, where no tool or model can write.
func message(r jsontree.Value, supplied bool) history.Message {
	switch r.Get("type").Text() {
	case "attachment":
		return attachment(r)
	case "system":
		return history.Message{Role: history.User, Parts: injected(r.Get("content").Text())}
	}
	m, _ := wire.Read(r.Get("message")) // the first pass has checked it
	m.Raw = nil
	for i := range m.Parts {
		part := &m.Parts[i]
		if id, ok := history.CheckpointID(part.Text); ok && part.Kind == history.Checkpoint && (supplied || r.Get(transactionMember).Is(id.String())) {
			continue
		}
		if (supplied || r.Get("isCompactSummary").IsTrue()) && part.Text != "" {
			part.Kind = history.Summary
		} else if part.Kind == history.Text && m.Role == history.User && r.Get("isSidechain").IsTrue() && !r.Get("isMeta").IsTrue() {
			part.Kind = history.Delegated
		} else if part.Kind == history.Checkpoint || part.Kind == history.Text && m.Role == history.User && !typed(r) {
			part.Kind = history.Context
		}
	}
	return m
}

// typed reports whether a record, or a queued prompt, came from the person. In
// a sidechain it is another agent that gives the orders.
func typed(r jsontree.Value) bool {
	origin, mode, source := r.Get("origin", "kind"), r.Get("commandMode"), r.Get("rowSource")
	return !r.Get("isMeta").IsTrue() && !r.Get("isCompactSummary").IsTrue() && !r.Get("isSidechain").IsTrue() &&
		!source.Is("harness") && !source.Is("hook") && (!origin.Exists() || origin.Is("human")) && (!mode.Exists() || mode.Is("prompt"))
}

func injected(text string) []history.Part {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	return []history.Part{{Kind: history.Context, Text: text}}
}

// substance says where each type of attachment has its content. Earlier
// releases store only that, and put words around it each time they send it.
var substance = map[string][]string{
	"queued_command":          {"prompt"},
	"hook_additional_context": {"content"},
	"edited_text_file":        {"snippet"},
	"file":                    {"content", "file", "content"},
	"directory":               {"content"},
	"nested_memory":           {"content", "content"},
	"selected_lines_in_ide":   {"content"},
	"plan_file_reference":     {"planContent"},
	"skill_listing":           {"content"},
	"invoked_skills":          {"skills"},
}

// attached returns what an attachment gives the model, if anything.
func attached(r jsontree.Value) jsontree.Value {
	if rendered := r.Get("rendered"); rendered.Exists() {
		return rendered
	}
	if path, ok := substance[r.Get("attachment", "type").Text()]; ok {
		return r.Get("attachment").Get(path...)
	}
	return jsontree.Value{}
}

func attachment(r jsontree.Value) history.Message {
	b := msgjson.Builder{Role: history.System, Block: func(b *msgjson.Builder, v jsontree.Value) {
		if content := v.Get("content"); content.Exists() {
			b.Content(content)
			return
		}
		m, _ := wire.Decode(msgjson.Plain(history.System, slices.Concat([]byte("["), v.Raw(), []byte("]"))))
		for _, part := range m.Parts {
			if part.Kind != history.Call && part.Kind != history.Result {
				b.Add(part)
			}
		}
	}}
	b.Content(attached(r))
	m := history.Message{Role: history.User, Parts: b.Message(r).Parts}
	if a := r.Get("attachment"); a.Get("type").Is("queued_command") && typed(a) && typed(r) {
		m.Parts = markPrompt(m.Parts, a.Get("prompt"))
	} else if r.Get("renderedRole").Is("system") {
		m.Role = history.System
	}
	return m
}

// markPrompt finds, in the harness's words, what the person typed while the
// agent was working.
func markPrompt(parts []history.Part, prompt jsontree.Value) []history.Part {
	texts := []string{prompt.Text()}
	for block := range prompt.Items() {
		texts = append(texts, block.Get("text").Text())
	}
	for _, text := range texts {
		i := slices.IndexFunc(parts, func(p history.Part) bool { return p.Kind == history.Context && strings.Contains(p.Text, text) })
		if _, pasted := history.CheckpointID(text); text != "" && i >= 0 && !pasted {
			before, after, _ := strings.Cut(parts[i].Text, text)
			parts = slices.Replace(parts, i, i+1, slices.Concat(injected(before), history.UserParts(text), injected(after))...)
		}
	}
	return parts
}
