// Package properties tests the engine's guarantees, and what a host plugs into it.
package properties
