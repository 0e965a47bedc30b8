// Package keylane is for writing keylane transform steps in Go. wit/sink.wit describes each item in full.
package keylane

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	wit "go.bytecodealliance.org/pkg/wit/types"

	exports "keylane/wit/export_keylane_sink_step"
	step "keylane/wit/keylane_sink_step"
	types "keylane/wit/keylane_sink_types"
	_ "keylane/wit/wit_exports"
)

// Step returns the record's new value, Drop or Unchanged. The value is a []byte, or anything that
// encoding/json marshals. An error holds the record.
type Step func(record Record) (any, error)

type outcome int

// What a Step may return in place of a value.
const (
	Drop outcome = iota
	Unchanged
)

// Problem is an error in the step's `config`. keylane points at the line of Setting.
type Problem struct{ Setting, Message string }

func (p Problem) Error() string { return p.Message }

// Record is a record, as the earlier steps have left it.
type Record step.Input

// IsDelete says whether the record removes its key's state.
func (r Record) IsDelete() bool { return r.Operation == types.OperationDelete }

// Bytes is the record's value as bytes, which is all that the format `raw` has.
func (r Record) Bytes() []byte {
	if r.Value.Tag() == types.PayloadRaw {
		return r.Value.Raw()
	}
	return []byte(r.Value.Json())
}

// JSON unmarshals the record's value. In an `any`, a number is a json.Number, which keeps every digit.
func (r Record) JSON(into any) error {
	if r.Value.Tag() != types.PayloadJson {
		return errors.New("the record has no JSON value")
	}
	decoder := json.NewDecoder(strings.NewReader(r.Value.Json()))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// Export makes the step of this program. Call it from an init function. config is the step's
// `config` as a JSON object, and a returned error means that it is invalid.
func Export(create func(config []byte) (Step, error)) {
	var apply Step
	exports.Configure = func(config string) wit.Result[wit.Unit, []types.Problem] {
		defer collecting()()
		var err error
		if apply, err = create([]byte(config)); err == nil {
			return wit.Ok[wit.Unit, []types.Problem](wit.Unit{})
		}
		setting := wit.None[string]()
		if problem, ok := errors.AsType[Problem](err); ok {
			setting = wit.Some(problem.Setting)
		}
		return wit.Err[wit.Unit]([]types.Problem{{Setting: setting, Message: message(err)}})
	}
	exports.Apply = func(input step.Input) wit.Result[step.Outcome, string] {
		defer collecting()()
		returned, err := apply(Record(input))
		if err != nil {
			return wit.Err[step.Outcome](message(err))
		}
		return wit.Ok[step.Outcome, string](toOutcome(returned))
	}
}

func toOutcome(returned any) step.Outcome {
	switch value := returned.(type) {
	case nil:
		panic("a step must return the new value, keylane.Drop or keylane.Unchanged")
	case outcome:
		if value == Drop {
			return step.MakeOutcomeDropped()
		}
		return step.MakeOutcomeUnchanged()
	case []byte:
		return step.MakeOutcomeChanged(types.MakePayloadRaw(value))
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(returned); err != nil {
		panic(err)
	}
	return step.MakeOutcomeChanged(types.MakePayloadJson(strings.TrimSpace(text.String())))
}

func message(err error) string { return strings.ToValidUTF8(err.Error(), "\uFFFD") }
