// Package proxytest tests the proxy with the official OpenAI and Anthropic SDKs
// as its clients, and a mock provider as its upstream. It has only tests.
package proxytest
