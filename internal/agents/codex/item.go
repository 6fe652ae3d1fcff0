package codex

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// notesMember holds what Codex notes of an item for itself, such as where each
// block of a message came from.
const notesMember = "internal_chat_message_metadata_passthrough"

var wire = responses.Format.(msgjson.Format)

// A class is what replaying a log needs to know of an item.
type class uint8

const (
	produced class = iota // by the model
	returned              // by a tool
	prompt                // it starts a turn
	injected              // by the harness
	preamble              // it declares tools or holds the base instructions, as newer models take them
	sealed                // an encrypted summary
	unsent
)

// An item is one of the Responses API, without its content.
type item struct {
	file  *rollout
	line  int
	index int // in its record's replacement history, if it has one
	class class
	ours  bool   // it is a checkpoint that compactx wrote
	size  int    // in bytes
	sum   uint64 // the same for each copy of it

	usage agentlog.Usage // of the reply that it ends

	number int // in the conversation, which a copy shares; 0 if only a compaction has it
}

func outlineItem(line, index int, v jsontree.Value) (item, error) {
	it := item{line: line, index: index, size: len(v.Raw()), sum: xxhash.Sum64(v.Raw())}
	switch v.Get("type").Text() {
	case "", "message":
		if _, err := msgjson.Speaker(v); err != nil {
			return it, err
		}
		it.sum = xxhash.Sum64(v.Get("content").Raw())
		switch role := v.Get("role"); {
		case role.Is("system"):
			it.class = unsent
		case role.Is("user") && slices.ContainsFunc(parts(v, false).Parts, fromPerson):
			it.class = prompt
		case v.Get(notesMember, "content_item_kinds").First().Is("model.base_instructions"):
			it.class = preamble
		case !role.Is("assistant"):
			it.class = injected
		}
	case "compaction", "compaction_summary":
		it.class = sealed
	case "additional_tools":
		it.class = preamble
	case "ghost_snapshot", "other":
		it.class = unsent
	default:
		if strings.HasSuffix(v.Get("type").Text(), "_output") {
			it.class = returned
		}
	}
	return it, nil
}

// headLength returns how many items at the start make up the head.
func headLength(items []item) (n int) {
	for n < len(items) && items[n].class == preamble {
		n++
	}
	return n
}

func fromPerson(p history.Part) bool { return p.Kind != history.Context && p.Kind != history.Summary }

// itemsOf returns the items of a record. A compacted record of the early kind
// has only its summary.
func itemsOf(record jsontree.Value) []jsontree.Value {
	payload := record.Get("payload")
	if !record.Get("type").Is("compacted") {
		return []jsontree.Value{payload}
	}
	if items := payload.Get("replacement_history"); items.IsArray() {
		return slices.Collect(items.Items())
	}
	return []jsontree.Value{summaryItem(payload.Get("message").Text())}
}

// summaryItem is marked as Codex marks its own summaries, which it does not
// keep among the prompts when it compacts.
func summaryItem(text string) jsontree.Value {
	v, _ := jsontree.Parse(responses.Format.EncodeText(history.User, text))
	v, _ = jsontree.Parse(jsonl.With(v, map[string][]byte{notesMember: []byte(`{"content_item_kinds":["compaction.summary"]}`)}))
	return v
}

// message reads an item that [outlineItem] has accepted.
func message(v jsontree.Value, ours bool) history.Message {
	m := parts(v, ours)
	m.Raw = jsonl.With(v, map[string][]byte{notesMember: nil})
	return m
}

// harnessText matches what Codex puts under the user's role, besides what
// every format knows of. Only logs without notes need it.
var harnessText = regexp.MustCompile(`^(?:<(?:goal_context|recommended_plugins|hook_prompt|user_action|codex_internal_context|external_\w+)[ >]` +
	`|Warning: (?:apply_patch was requested|The maximum number of unified exec|Your account was flagged))`)

func parts(v jsontree.Value, ours bool) history.Message {
	m, _ := wire.Read(v)
	if m.Role != history.User || ours {
		return m
	}
	noted := map[string]bool{}
	kinds := slices.Collect(v.Get(notesMember, "content_item_kinds").Items())
	for i, block := range slices.Collect(v.Get("content").Items()) {
		if i < len(kinds) && !kinds[i].Is("unknown") && !strings.HasPrefix(kinds[i].Text(), "user.") {
			for _, part := range history.UserParts(block.Get("text").Text()) {
				noted[part.Text] = true
			}
		}
	}
	for i, part := range m.Parts {
		if part.Kind == history.Checkpoint || part.Kind == history.Text && (noted[part.Text] || harnessText.MatchString(part.Text)) {
			m.Parts[i].Kind = history.Context
		}
	}
	return m
}
