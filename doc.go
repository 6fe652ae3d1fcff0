// Package compactx compacts the history of an LLM agent as one durable
// transaction. The code is in its subpackages:
//
//   - txn is the engine. Start there.
//   - host runs the engine for an agent: before each request, after an
//     overflow, in the background, for subagents, or as a proxy.
//   - history describes conversations, and reads each format.
//   - provider has the summarisers, and store the journals and sources.
//   - diag names every failure, and marker audits a journal.
//   - properties tests a host's own source, journal or summariser.
package compactx
