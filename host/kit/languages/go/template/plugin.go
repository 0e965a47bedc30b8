// This plugin appends each account's entries to the table `ledger`.
package main

import (
	"errors"

	"keylane"
)

type entry struct {
	Account string `json:"account"`
	Seq     int64  `json:"seq"`
	Cents   *int64 `json:"cents"`
}

type ledger struct{}

// Contract has keylane call Write with each key's records in version order, once.
func (ledger) Contract() keylane.Contract {
	return keylane.Contract{
		Key:     []string{"value.account"},
		Version: []string{"value.seq"},
		Mode:    keylane.Sequence,
		Tables:  []string{"ledger"},
	}
}

// Write is rolled back entirely after an error. keylane finds the bad record, and holds it.
func (ledger) Write(batch []keylane.Record) error {
	rows := make([][]any, len(batch))
	for i, record := range batch {
		var e entry
		if err := record.JSON(&e); err != nil {
			return err
		}
		if e.Cents == nil {
			return errors.New("`cents` must be a whole number")
		}
		rows[i] = []any{e.Account, e.Seq, *e.Cents}
	}
	return keylane.Insert("ledger", []string{"account", "seq", "cents"}, rows)
}

func init() {
	keylane.Export(func(config []byte) (keylane.Plugin, error) { return ledger{}, nil })
}

// keylane calls the plugin, so this never runs.
func main() {}
