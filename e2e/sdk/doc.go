// Package sdk holds the tests that call Sluice with the official OpenAI and
// Anthropic SDKs. They share one package because the SDKs are slow to compile.
package sdk
