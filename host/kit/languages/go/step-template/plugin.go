// This step drops test orders, puts each order's email address in lower case, and adds a region.
package main

import (
	"encoding/json"
	"errors"
	"strings"

	"keylane"
)

type tidy struct {
	Region string `json:"region"`
}

// The result must depend only on the record and the settings. An error holds the record.
func (t tidy) apply(record keylane.Record) (any, error) {
	var order map[string]any
	if err := record.JSON(&order); err != nil {
		return nil, err
	}
	if order["test"] == true {
		return keylane.Drop, nil
	}
	if order["email"] != nil {
		email, ok := order["email"].(string)
		if !ok {
			return nil, errors.New("`email` must be text")
		}
		order["email"] = strings.ToLower(email)
	}
	order["region"] = t.Region
	return order, nil
}

func init() {
	keylane.Export(func(config []byte) (keylane.Step, error) {
		var t tidy
		if json.Unmarshal(config, &t) != nil || t.Region == "" {
			return nil, keylane.Problem{Setting: "region", Message: "`region` is missing, or is not text"}
		}
		return t.apply, nil
	})
}

// keylane calls the step, so this never runs.
func main() {}
