package keylane

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	wit "go.bytecodealliance.org/pkg/wit/types"

	types "keylane/wit/keylane_sink_types"
)

// Record is a record that the guard has admitted.
type Record types.Record

// IsDelete says whether the record removes its key's state.
func (r Record) IsDelete() bool { return r.Operation == types.OperationDelete }

// Bytes is the record's decoded value. It is empty for a tombstone.
func (r Record) Bytes() []byte {
	switch r.Value.Tag() {
	case types.PayloadJson:
		return []byte(r.Value.Json())
	case types.PayloadRaw:
		return r.Value.Raw()
	default:
		return nil
	}
}

// JSON unmarshals the record's value. A field of type json.Number keeps every digit.
func (r Record) JSON(into any) error {
	if r.Value.Tag() != types.PayloadJson {
		return errors.New("the record has no JSON value")
	}
	return json.Unmarshal(r.Bytes(), into)
}

// Values are the results of the contract's Select, with nil for what the message lacks.
func (r Record) Values() []any {
	return mapped(r.Selected, func(found wit.Option[types.Value]) any { return fromValue(found.SomeOr(types.MakeValueNull())) })
}

func toValue(value any) types.Value {
	switch v := value.(type) {
	case nil:
		return types.MakeValueNull()
	case bool:
		return types.MakeValueBoolean(v)
	case int:
		return types.MakeValueInteger(int64(v))
	case int32:
		return types.MakeValueInteger(int64(v))
	case int64:
		return types.MakeValueInteger(v)
	case uint64:
		return types.MakeValueDecimal(strconv.FormatUint(v, 10))
	case float64:
		return types.MakeValueFloat(v)
	case json.Number:
		return types.MakeValueDecimal(string(v))
	case string:
		return types.MakeValueText(v)
	case []byte:
		return types.MakeValueBytes(v)
	case json.RawMessage:
		return types.MakeValueJson(string(v))
	case time.Time:
		return types.MakeValueTimestamp(v.Format(time.RFC3339Nano))
	default:
		panic(fmt.Sprintf("SQL can't take a %T", value))
	}
}

func fromValue(v types.Value) any {
	switch v.Tag() {
	case types.ValueBoolean:
		return v.Boolean()
	case types.ValueInteger:
		return v.Integer()
	case types.ValueFloat:
		return v.Float()
	case types.ValueDecimal:
		return json.Number(v.Decimal())
	case types.ValueText:
		return v.Text()
	case types.ValueBytes:
		return v.Bytes()
	case types.ValueJson:
		return json.RawMessage(v.Json())
	case types.ValueDate:
		return v.Date()
	case types.ValueTime:
		return v.Time()
	case types.ValueTimestamp:
		return v.Timestamp()
	default:
		return nil
	}
}
