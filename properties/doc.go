// Package properties tests the engine's guarantees, and whatever a host plugs
// into the engine. Import it from tests.
//
// [RunAll] is the whole suite. Of its parts, [CheckJournal], [CheckSource],
// [CheckDatabase], [CheckSummarizer] and [CheckClient] hold one implementation to
// its contract, and need no test framework. [Run] puts implementations under the
// real engine and injects every fault that it can meet, and [RunHost] puts them
// under package host. [Histories] and [Turns] generate conversations for a host's own
// property tests.
package properties
