package keylane

import (
	"errors"
	"strings"
	"time"

	wit "go.bytecodealliance.org/pkg/wit/types"

	types "keylane/wit/keylane_sink_types"
)

// Retry is a temporary error. Any error that is neither Retry nor Fatal rejects its record.
type Retry struct {
	Message string
	// After is how long to wait. By default keylane backs off.
	After time.Duration
	// All makes every key wait, and not only this one.
	All bool
}

func (r Retry) Error() string { return r.Message }

// Fatal says that the set-up is wrong. The pipeline stops, and nothing is held.
type Fatal string

func (f Fatal) Error() string { return string(f) }

// Problem is an error in `plugin.config`. keylane points at the line of Setting.
type Problem struct{ Setting, Message string }

func (p Problem) Error() string { return p.Message }

// Each calls apply on every record in order. Write must return its error, and if that is not wrapped
// keylane knows which records failed.
func Each(batch []Record, apply func(Record) error) error {
	var failed failures
	for index, record := range batch {
		if err := apply(record); err != nil {
			failed.records = append(failed.records, types.RecordFailure{Index: uint32(index), Failure: toFailure(err)})
			failed.causes = append(failed.causes, err)
		}
	}
	if failed.causes == nil {
		return nil
	}
	eachHasFailed = true
	return failed
}

// eachHasFailed says whether Each has returned an error in this call.
var eachHasFailed bool

type failures struct {
	records []types.RecordFailure
	causes  []error
}

func (f failures) Error() string   { return errors.Join(f.causes...).Error() }
func (f failures) Unwrap() []error { return f.causes }

// find looks for a T, or a pointer to one, among err and all that it wraps.
func find[T error](err error) (found T, ok bool) {
	var pointer *T
	if errors.As(err, any(&pointer)) {
		return *pointer, true
	}
	return errors.AsType[T](err)
}

func toFailure(err error) types.Failure {
	message := strings.ToValidUTF8(err.Error(), "\uFFFD")
	if retry, ok := find[Retry](err); ok {
		after := wit.None[uint64]()
		if retry.After > 0 {
			after = wit.Some(uint64(retry.After.Milliseconds()))
		}
		return types.MakeFailureRetry(types.Retry{Message: message, AfterMs: after, All: retry.All})
	}
	if _, ok := find[Fatal](err); ok {
		return types.MakeFailureFatal(message)
	}
	return types.MakeFailureReject(message)
}

func fromFailure(failure types.Failure) error {
	switch failure.Tag() {
	case types.FailureRetry:
		retry := failure.Retry()
		return Retry{retry.Message, time.Duration(min(retry.AfterMs.SomeOr(0), 1<<40)) * time.Millisecond, retry.All}
	case types.FailureFatal:
		return Fatal(failure.Fatal())
	default:
		return errors.New(failure.Reject())
	}
}
