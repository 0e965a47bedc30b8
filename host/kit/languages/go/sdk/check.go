package keylane

import (
	"fmt"
	"strings"

	check "keylane/wit/keylane_sink_check"
)

// CheckRequested says whether this Open is to check an external plugin's target. Only then can it use Send.
// That is so in `keylane validate`, and at each start and reload of `keylane run`.
func CheckRequested() bool { return check.Requested() }

// CheckWarnf adds a warning to the output of `validate`, and to the log of `run`.
func CheckWarnf(format string, arguments ...any) {
	check.Warn(strings.ToValidUTF8(fmt.Sprintf(format, arguments...), "\uFFFD"))
}
