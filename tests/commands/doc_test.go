// Package commands_test checks atomgate's own commands over the wire.
//
// The table of command tests is testdata/*.txt, which table_test.go runs on the
// embedded store, one real server and a cluster.
package commands_test
