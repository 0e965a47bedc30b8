// Package export_keylane_sink_step is what the generated exports call. keylane.Export fills it in.
package export_keylane_sink_step

import (
	wit "go.bytecodealliance.org/pkg/wit/types"

	step "keylane/wit/keylane_sink_step"
	types "keylane/wit/keylane_sink_types"
)

var (
	Configure = func(string) wit.Result[wit.Unit, []types.Problem] {
		panic("the step must call keylane.Export from an init function")
	}
	Apply func(input step.Input) wit.Result[step.Outcome, string]
)
