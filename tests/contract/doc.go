// Package contract holds one suite of tests for forge.Forge, which every adapter
// must pass: Gitea's against a real Gitea, the others against stand-ins.
//
// The suite runs the cases of internal/forge/contract, which need only Atoll's
// credential. Its own cases add what needs other users, or a second view of the forge.
//
// To add a forge, write a driver for it, and a test that hands it to runSuite.
package contract
