package keylane

import (
	"fmt"
	"strings"

	log "keylane/wit/keylane_sink_log"
)

// Level is how much a line of the host's log matters. What the plugin prints goes there too.
type Level log.Level

// The levels. The same warning is shown only once.
const (
	Debug = Level(log.LevelDebug)
	Info  = Level(log.LevelInfo)
	Warn  = Level(log.LevelWarn)
	Error = Level(log.LevelError)
)

// Logf writes one line.
func Logf(level Level, format string, arguments ...any) {
	log.Log(log.Level(level), strings.ToValidUTF8(fmt.Sprintf(format, arguments...), "\uFFFD"))
}
