// Package properties tests the engine's guarantees, and whatever a host plugs
// into the engine. Import it from tests.
//
// [CheckJournal], [CheckSource], [CheckSummarizer] and [CheckClient] hold one
// implementation to its contract, and need no test framework. [Run] puts
// implementations under the real engine and injects every fault that it can
// meet. [Histories] and [Turns] generate conversations for a host's own
// property tests.
package properties
