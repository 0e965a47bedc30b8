package keylane

import "runtime/debug"

// The host allocates in the plugin's heap to pass it arguments and results. A collection that began
// or ended there would read the clock, which a component may not do then, and it would trap. So the
// collector is on only while the plugin's own code runs.

var gcPercent = debug.SetGCPercent(-1)

// collecting turns the collector on, and returns the function that turns it off.
func collecting() func() {
	debug.SetGCPercent(gcPercent)
	return func() { gcPercent = debug.SetGCPercent(-1) }
}

// ask makes a call whose result the host allocates.
func ask[T any](call func() T) T {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	return call()
}
