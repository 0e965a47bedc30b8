package keylane

import (
	"errors"

	wit "go.bytecodealliance.org/pkg/wit/types"

	hostrows "keylane/wit/keylane_sink_rows"
	schema "keylane/wit/keylane_sink_schema"
	sql "keylane/wit/keylane_sink_sql"
)

// These functions work on the store's database, inside the guard's transaction. After an error keylane rolls
// the whole call back, whatever the plugin returns.
//
// A value is nil, or a bool, int, int32, int64, uint64, float64, string, []byte or time.Time, a
// json.Number for an exact decimal, or a json.RawMessage. From the host, a date, time or instant is its text.

// DescribeTable returns the table as it is now.
func DescribeTable(table string) (sql.Table, error) {
	return run(func() wit.Result[sql.Table, string] { return sql.DescribeTable(table) })
}

// EnsureTable has the table created or altered, with a column for each field. It needs DDL. It returns the
// indexes of the deletes that have nothing to delete, because there is no table yet.
func EnsureTable(table string, batch []Record, key []string) ([]uint32, error) {
	wanted := schema.WantedTable{Name: table, Key: key, HasFields: true, Evolves: true}
	for index := range batch {
		wanted.Records = append(wanted.Records, uint32(index))
	}
	return run(func() wit.Result[[]uint32, string] { return schema.EnsureTables([]schema.WantedTable{wanted}) })
}

// Insert adds rows, each with a value for each of columns.
func Insert(table string, columns []string, rows [][]any) error {
	return write(rows, func(rows [][]sql.Value) written { return sql.Insert(table, columns, rows) })
}

// Upsert writes rows, each with a key of its own. A row whose version columns are higher is left alone.
func Upsert(table string, columns, key, version []string, rows [][]any) error {
	return write(rows, func(rows [][]sql.Value) written { return sql.Upsert(table, columns, key, version, rows) })
}

// Delete removes rows, each given by its values for key and then for version.
func Delete(table string, key, version []string, rows [][]any) error {
	return write(rows, func(rows [][]sql.Value) written { return sql.Delete(table, key, version, rows) })
}

// Update is like Upsert, but a row that the table lacks fails the call.
func Update(table string, columns, key, version []string, rows [][]any) error {
	return write(rows, func(rows [][]sql.Value) written { return hostrows.Update(table, columns, key, version, rows) })
}

// SoftDelete is like Delete, but sets column, whose value comes first in each row. It needs SoftDeletes.
func SoftDelete(table, column string, key, version []string, rows [][]any) error {
	return write(rows, func(rows [][]sql.Value) written { return hostrows.SoftDelete(table, column, key, version, rows) })
}

// Query needs RawSQL, and a `?` for each parameter.
func Query(statement string, parameters ...any) ([][]any, error) {
	found, err := run(func() wit.Result[sql.Rows, string] { return sql.Query(statement, mapped(parameters, toValue)) })
	return mapped(found.Rows, func(row []sql.Value) []any { return mapped(row, fromValue) }), err
}

// Execute is like Query, but returns how many rows the statement matched.
func Execute(statement string, parameters ...any) (uint64, error) {
	return run(func() wit.Result[uint64, string] { return sql.Execute(statement, mapped(parameters, toValue)) })
}

type written = wit.Result[wit.Unit, string]

func write(rows [][]any, call func([][]sql.Value) written) error {
	values := mapped(rows, func(row []any) []sql.Value { return mapped(row, toValue) })
	_, err := run(func() written { return call(values) })
	return err
}

func run[T any](call func() wit.Result[T, string]) (found T, err error) {
	result := ask(call)
	if result.IsErr() {
		return found, errors.New(result.Err())
	}
	return result.Ok(), nil
}
