package logtest

import (
	"slices"
	"testing"

	"github.com/compactx/compactx/internal/agents/agentlog"
)

// Withdraw returns a log without the checkpoint that its history starts with.
func Withdraw(t testing.TB, agent agentlog.Agent, data []byte) []byte {
	t.Helper()
	edit, err := Read(t, agent, data).(agentlog.Withdrawable).Withdraw(t.Context(), File(data))
	if err != nil {
		t.Fatal(err)
	}
	return slices.Concat(data[:edit.Keep], edit.Add)
}
