package keylane

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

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

// Response is what came back. Its headers have names in lower case.
type Response struct {
	Status  uint16
	Headers []wit.Tuple2[string, string]
	Body    []byte
}

// Send returns the response whatever its status, or a Retry after a network error.
func Send(r Request) (Response, error) {
	timeout := min(cmp.Or(r.Timeout, 10*time.Second).Milliseconds(), math.MaxUint32)
	request := http.Request{Method: r.Method, Url: r.URL, Body: toBody(r.Body), TimeoutMs: wit.Some(uint32(timeout))}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		request.Headers = append(request.Headers, wit.Tuple2[string, string]{F0: name, F1: r.Headers[name]})
	}
	result := ask(func() wit.Result[http.Response, http.Failure] { return http.Send(request) })
	if result.IsErr() {
		return Response{}, fromFailure(result.Err())
	}
	found := result.Ok()
	if found.Body.Tag() == http.BodyText {
		return Response{found.Status, found.Headers, []byte(found.Body.Text())}, nil
	}
	return Response{found.Status, found.Headers, found.Body.Bytes()}, nil
}

// Check returns nil for 2xx, and otherwise the error that the status usually means.
func (r Response) Check() error {
	response := http.Response{Status: r.Status, Headers: r.Headers, Body: toBody(r.Body)}
	result := ask(func() wit.Result[wit.Unit, http.Failure] { return http.Check(response) })
	if result.IsErr() {
		return fromFailure(result.Err())
	}
	return nil
}

func toBody(content []byte) http.Body {
	if utf8.Valid(content) {
		return http.MakeBodyText(string(content))
	}
	return http.MakeBodyBytes(content)
}
