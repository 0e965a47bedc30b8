// Package keylane is for writing keylane plugins in Go. wit/ describes each item in full.
//
// Goroutines run only during a call, and only one of them may use the host at a time.
package keylane

import (
	wit "go.bytecodealliance.org/pkg/wit/types"

	exports "keylane/wit/export_keylane_sink_plugin"
	types "keylane/wit/keylane_sink_types"
	_ "keylane/wit/wit_exports"
)

// Plugin is what a plugin implements. With a method `Open() error`, it can check its set-up before
// any record is read.
type Plugin interface {
	Contract() Contract
	// Write applies a batch. A key's records are in version order, and must take effect in that order.
	Write(batch []Record) error
}

// Mode is what the guard does with a key's versions.
type Mode types.Mode

// The modes.
const (
	Latest   = Mode(types.ModeLatest)
	Every    = Mode(types.ModeEvery)
	Sequence = Mode(types.ModeSequence)
)

// Contract is what keylane must enforce, and what the plugin needs.
type Contract struct {
	Key, Version []string
	Mode         Mode
	First        *int64
	ID           string
	Select       []string
	Tables       []string
	RawSQL       bool
	DDL          bool
	SoftDeletes  bool
	// With Hosts the plugin is external: it has HTTP in place of SQL.
	Hosts []string
	// Redis has the URLs of Redis servers. With one, the plugin is external too.
	Redis []string
	// MaxBatch is by default 1,000, or 1 for an external plugin.
	MaxBatch uint32
	// A Fenced plugin sends each record with its fence, and the target refuses a lower one.
	Fenced bool
}

// Export makes the plugin of this program. Call it from an init function. config is the pipeline's
// `plugin.config` as a JSON object, and a returned error means that it is invalid.
func Export(create func(config []byte) (Plugin, error)) {
	var opened Plugin
	exports.Describe = func(config string) wit.Result[types.Contract, []types.Problem] {
		defer collecting()()
		plugin, err := create([]byte(config))
		if err != nil {
			problem, _ := find[Problem](err)
			return wit.Err[types.Contract]([]types.Problem{{Setting: text(problem.Setting), Message: err.Error()}})
		}
		return wit.Ok[types.Contract, []types.Problem](declare(plugin.Contract()))
	}
	exports.Open = func(config string) wit.Result[wit.Unit, types.Failure] {
		defer collecting()()
		var err error
		opened, err = create([]byte(config))
		if opener, ok := opened.(interface{ Open() error }); ok && err == nil {
			err = opener.Open()
		}
		if err != nil {
			return wit.Err[wit.Unit](toFailure(err))
		}
		return wit.Ok[wit.Unit, types.Failure](wit.Unit{})
	}
	exports.Write = func(batch []types.Record) wit.Result[[]types.RecordFailure, types.Failure] {
		defer collecting()()
		eachHasFailed = false
		err := opened.Write(mapped(batch, func(record types.Record) Record { return Record(record) }))
		if err == nil && eachHasFailed {
			err = Fatal("Write must return the error that Each returns")
		}
		failed, isByRecord := err.(failures)
		if err != nil && !isByRecord {
			return wit.Err[[]types.RecordFailure](toFailure(err))
		}
		return wit.Ok[[]types.RecordFailure, types.Failure](failed.records)
	}
}

func declare(c Contract) types.Contract {
	declared := types.Contract{
		Key: c.Key, Version: c.Version, Mode: types.Mode(c.Mode), Id: text(c.ID), Select: c.Select,
		Needs:  types.Needs{Tables: c.Tables, RawSql: c.RawSQL, Hosts: c.Hosts},
		Effect: types.EffectTransactional, MaxBatch: 1000,
	}
	if len(c.Hosts) > 0 || len(c.Redis) > 0 {
		declared.Effect, declared.MaxBatch = types.EffectExternal, 1
	}
	if c.DDL {
		declared.Extensions = []wit.Tuple2[string, string]{{F0: "ddl", F1: "true"}}
	}
	if c.SoftDeletes {
		declared.Extensions = append(declared.Extensions, wit.Tuple2[string, string]{F0: "required:soft-delete", F1: "true"})
	}
	if c.Fenced {
		declared.Extensions = append(declared.Extensions, wit.Tuple2[string, string]{F0: "required:fenced", F1: "true"})
	}
	for _, url := range c.Redis {
		declared.Extensions = append(declared.Extensions, wit.Tuple2[string, string]{F0: "required:redis", F1: url})
	}
	if c.MaxBatch > 0 {
		declared.MaxBatch = c.MaxBatch
	}
	if c.First != nil {
		declared.First = wit.Some(*c.First)
	}
	return declared
}

func text(value string) wit.Option[string] {
	if value == "" {
		return wit.None[string]()
	}
	return wit.Some(value)
}

func mapped[A, B any](items []A, convert func(A) B) []B {
	converted := make([]B, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
