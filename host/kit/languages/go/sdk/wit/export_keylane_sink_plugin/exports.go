// Package export_keylane_sink_plugin is what the generated exports call. keylane.Export fills it in.
package export_keylane_sink_plugin

import (
	wit "go.bytecodealliance.org/pkg/wit/types"

	types "keylane/wit/keylane_sink_types"
)

var (
	Describe = func(string) wit.Result[types.Contract, []types.Problem] {
		panic("the plugin must call keylane.Export from an init function")
	}
	Open  func(config string) wit.Result[wit.Unit, types.Failure]
	Write func(batch []types.Record) wit.Result[[]types.RecordFailure, types.Failure]
)
