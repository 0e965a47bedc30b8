package keylane

import (
	"fmt"
	"time"

	fence "keylane/wit/keylane_sink_fence"
)

// Refused is the error for EachFenced if the target changed nothing, because the key's fence there is Found.
type Refused struct{ Found uint64 }

func (r Refused) Error() string { return fmt.Sprint("the target has the fence ", r.Found) }

// EachFenced is Each for a Fenced plugin: apply also gets the record's fence, and may return Refused.
//
// The target keeps each key's highest fence. It refuses a lower one and accepts an equal one, in one step with the write.
func EachFenced(batch []Record, apply func(record Record, fence uint64) error) error {
	fences := Fences()
	if len(fences) != len(batch) {
		return Fatal("EachFenced needs the whole batch, and a contract that is Fenced")
	}
	index := -1
	return Each(batch, func(record Record) error {
		index++
		err := apply(record, fences[index])
		if refusal, ok := find[Refused](err); ok {
			ReportRefused(index, refusal.Found)
			return nil
		}
		return err
	})
}

// Fences returns the fence of each record of the batch, in order.
func Fences() []uint64 { return ask(fence.Fences) }

// ReportRefused says that the target refused the batch's record at index, because its key has the fence found.
// Return no error for that record.
func ReportRefused(index int, found uint64) { fence.Refused(uint32(index), found) }

// FenceWindow is how long the target must remember the fence of a key that is deleted or has expired.
func FenceWindow() time.Duration { return time.Duration(fence.WindowMs()) * time.Millisecond }
