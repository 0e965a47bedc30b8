module inventory

go 1.26.0

require keylane v0.0.0

require go.bytecodealliance.org/pkg v0.2.3 // indirect

replace keylane => ./sdk
