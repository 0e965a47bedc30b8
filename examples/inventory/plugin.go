// This plugin applies stock movements, with one read and one write for a whole batch.
package main

import (
	"fmt"
	"strings"

	"keylane"
)

type inventory struct{}

func (inventory) Contract() keylane.Contract {
	return keylane.Contract{
		Key:     []string{"value.sku"},
		Version: []string{"value.seq"},
		Mode:    keylane.Sequence,
		Select:  []string{"value.change"},
		Tables:  []string{"stock"},
		RawSQL:  true,
	}
}

// Write may read, add and write back: while it runs, no other instance has any of its keys.
func (inventory) Write(batch []keylane.Record) error {
	levels, err := readLevels(batch)
	if err != nil {
		return err
	}
	err = keylane.Each(batch, func(movement keylane.Record) error {
		sku := movement.Key[0]
		change, ok := movement.Values()[0].(int64)
		if !ok {
			return fmt.Errorf("`change` must be a whole number")
		}
		if levels[sku]+change < 0 {
			return fmt.Errorf("it takes %d, and only %d are on hand", -change, levels[sku])
		}
		levels[sku] += change
		return nil
	})
	if err != nil {
		return err
	}
	rows := make([][]any, 0, len(levels))
	for sku, level := range levels {
		rows = append(rows, []any{sku, level})
	}
	return keylane.Upsert("stock", []string{"sku", "on_hand"}, []string{"sku"}, nil, rows)
}

func readLevels(batch []keylane.Record) (map[string]int64, error) {
	skus := make([]any, len(batch))
	for i, movement := range batch {
		skus[i] = movement.Key[0]
	}
	rows, err := keylane.Query("SELECT sku, on_hand FROM stock WHERE sku IN (?"+strings.Repeat(", ?", len(skus)-1)+")", skus...)
	levels := make(map[string]int64, len(rows))
	for _, row := range rows {
		levels[row[0].(string)] = row[1].(int64)
	}
	return levels, err
}

func init() {
	keylane.Export(func([]byte) (keylane.Plugin, error) { return inventory{}, nil })
}

func main() {}
