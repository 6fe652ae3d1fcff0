package responses

import (
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

const (
	additionalTools     = "additional_tools"
	configurationUpdate = "configuration_update"
)

// Restate implements [history.Stateful]. It keeps, in order, the items that add
// tools or change the configuration, but for those that a later one overrides.
func (f format) Restate(replaced, kept []history.Message) (state []history.Message) {
	// The API refuses two updates side by side.
	beforeUpdate := len(kept) > 0 && stateIn(kept[0]).Get("type").Is(configurationUpdate)
	later := map[string]bool{}
	for _, m := range slices.Backward(replaced) {
		v, stands := stateIn(m), false
		for _, effect := range effects(v) {
			stands, later[effect] = stands || !later[effect], true
		}
		if !stands {
			continue
		}
		isUpdate := v.Get("type").Is(configurationUpdate)
		if isUpdate && beforeUpdate {
			state = append(state, msgjson.Spacer(f))
		}
		m.Number = 0
		state, beforeUpdate = append(state, m), isUpdate
	}
	slices.Reverse(state)
	return state
}

func stateIn(m history.Message) jsontree.Value {
	return msgjson.Mentioning(m, additionalTools, configurationUpdate)
}

// effects names what an item sets. A later item with the same effect overrides it.
func effects(item jsontree.Value) (names []string) {
	switch kind := item.Get("type"); {
	case kind.Is(additionalTools):
		return []string{string(item.Get("tools").Raw())}
	case !kind.Is(configurationUpdate):
		return nil
	}
	for name, setting := range item.Members() {
		if name.Is("tools") && setting.Exists() { // these add up
			names = append(names, string(setting.Raw()))
			continue
		}
		for field := range setting.Members() {
			names = append(names, name.Text()+"."+field.Text())
		}
	}
	return names
}
