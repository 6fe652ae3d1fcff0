package proxy

import (
	"slices"

	"github.com/compactx/compactx/internal/jsontree"
)

// itemsOf returns a request's messages. Responses lets a string stand for one.
func itemsOf(body jsontree.Value) []jsontree.Value {
	return blocksOf(body.Get("messages").Or(body.Get("input")))
}

// blocksOf returns the elements of a list, for which a string may stand.
func blocksOf(content jsontree.Value) []jsontree.Value {
	if content.IsString() {
		return []jsontree.Value{content}
	}
	return slices.Collect(content.Items())
}

func textOf(block jsontree.Value) jsontree.Value {
	if block.IsString() {
		return block
	}
	return block.Get("text")
}

func isSystem(item jsontree.Value) bool {
	role := item.Get("role")
	return role.Is("system") || role.Is("developer")
}

// headLength returns how many items the system prompt takes.
func headLength(items []jsontree.Value) (n int) {
	for n < len(items) && isSystem(items[n]) {
		n++
	}
	return n
}

// lastTurn returns the index of the last item that is not the system's, or -1.
func lastTurn(items []jsontree.Value) int {
	at := len(items) - 1
	for at >= 0 && isSystem(items[at]) {
		at--
	}
	return at
}

// isTrigger reports whether an item asks the provider for an encrypted summary.
func isTrigger(item jsontree.Value) bool { return item.Get("type").Is("compaction_trigger") }

// closingText returns the text that ends a message to the model, if text does.
func closingText(item jsontree.Value) jsontree.Value {
	blocks := blocksOf(item.Get("content"))
	switch {
	case item.IsString():
		return item
	case len(blocks) == 0 || !item.Get("role").Is("user") && !isSystem(item):
		return jsontree.Value{}
	}
	return textOf(blocks[len(blocks)-1])
}
