package keylane

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	wit "go.bytecodealliance.org/pkg/wit/types"

	http "keylane/wit/keylane_sink_http"
)

// Request is for an external plugin, to a host that its contract names.
type Request struct {
	Method, URL string
	Headers     map[string]string
	Body        []byte
	// Timeout is by default ten seconds.
	Timeout time.Duration
}

// Response has a Status, Headers and a Body.
type Response http.Response

// Send returns the response whatever its status, or a Retry after a network error.
func Send(r Request) (Response, error) {
	timeout := min(cmp.Or(r.Timeout, 10*time.Second).Milliseconds(), math.MaxUint32)
	request := http.Request{Method: r.Method, Url: r.URL, Body: r.Body, TimeoutMs: wit.Some(uint32(timeout))}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		request.Headers = append(request.Headers, wit.Tuple2[string, string]{F0: name, F1: r.Headers[name]})
	}
	result := ask(func() wit.Result[http.Response, http.Failure] { return http.Send(request) })
	if result.IsErr() {
		return Response{}, fromFailure(result.Err())
	}
	return Response(result.Ok()), nil
}

// Check returns nil for 2xx, and otherwise the error that the status usually means.
func (r Response) Check() error {
	result := ask(func() wit.Result[wit.Unit, http.Failure] { return http.Check(http.Response(r)) })
	if result.IsErr() {
		return fromFailure(result.Err())
	}
	return nil
}
