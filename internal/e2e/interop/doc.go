// Package interop tests the compactx binary against the real coding agents.
//
// The agents run against mocks of their providers, with only loopback, an
// empty environment and a scratch home. The tests skip unless
// COMPACTX_TEST_RIGS names the folder that holds the agents and the scripts
// that run them so. COMPACTX_TEST_CORPUS names a folder with real sessions.
package interop
