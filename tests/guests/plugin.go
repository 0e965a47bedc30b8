package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"keylane"
)

type guest struct {
	Bad, Careless, Evolves, External bool
	Fenced, Redis                    string
}

func (g guest) Contract() keylane.Contract {
	contract := keylane.Contract{
		Key: []string{"value.id"}, Version: []string{"value.v"}, Select: []string{"value.act", "value.x", "value.n"},
	}
	if g.External {
		contract.Hosts = []string{"127.0.0.1"}
	} else {
		contract.Tables, contract.RawSQL, contract.DDL = []string{"t"}, true, g.Evolves
		contract.SoftDeletes = g.Evolves
	}
	if g.Fenced != "" {
		contract.Fenced, contract.MaxBatch = true, 10
	}
	if g.Redis != "" {
		contract.Redis, contract.Tables, contract.RawSQL = []string{g.Redis}, nil, false
	}
	return contract
}

func (g guest) Open() error {
	if g.Fenced == "" || !keylane.CheckRequested() {
		return nil
	}
	response, err := keylane.Send(keylane.Request{Method: "GET", URL: g.Fenced})
	if err != nil {
		return err
	}
	keylane.CheckWarnf("the window is %d ms", keylane.FenceWindow().Milliseconds())
	return response.Check()
}

func (g guest) put(record keylane.Record, fence uint64) error {
	headers := map[string]string{"Keylane-Key": record.Key[0], "Fence": strconv.FormatUint(fence, 10)}
	response, err := keylane.Send(keylane.Request{Method: "PUT", URL: g.Fenced, Headers: headers, Body: record.Bytes()})
	if err != nil {
		return err
	}
	if found, err := strconv.ParseUint(string(response.Body), 10, 64); err == nil && response.Status == 412 {
		return keylane.Refused{Found: found}
	}
	return response.Check()
}

const script = "return {7, {'é', false}, redis.call('GET', KEYS[1])}"

func (g guest) push(record keylane.Record) error {
	var value struct{ Act, X string }
	if err := json.Unmarshal(record.Bytes(), &value); err != nil {
		return err
	}
	if value.Act != "" {
		_, err := keylane.RedisRun(g.Redis, value.Act)
		return err
	}
	set := keylane.RedisCommand{"SET", "byte", []byte{255}}
	replies, err := keylane.RedisSend(g.Redis, set, keylane.RedisCommand{"EVAL", script, 1, "byte"})
	if err != nil {
		return err
	}
	items := replies[1].([]any)
	if inner := items[1].([]any); inner[1] == nil {
		_, err = keylane.RedisRun(g.Redis, "RPUSH", value.X, items[0], inner[0], items[2], g.Redis)
	}
	return err
}

func (g guest) Write(batch []keylane.Record) error {
	if g.Redis != "" {
		return keylane.Each(batch, g.push)
	}
	if g.Fenced != "" {
		return keylane.EachFenced(batch, g.put)
	}
	if g.External {
		return errors.Join(keylane.Each(batch, post), nil)
	}
	if g.Evolves {
		if _, err := keylane.EnsureTable("t", batch, []string{"id"}); err != nil {
			return err
		}
	}
	if g.Careless {
		_ = keylane.Each(batch, apply)
		return nil
	}
	return keylane.Each(batch, apply)
}

func post(record keylane.Record) error {
	headers := map[string]string{"Idempotency-Key": record.Token}
	request := keylane.Request{Method: "POST", URL: record.Values()[1].(string), Headers: headers, Body: record.Bytes()}
	response, err := keylane.Send(request)
	if err != nil {
		return err
	}
	return response.Check()
}

func apply(record keylane.Record) error {
	key, values := record.Key[0], record.Values()
	switch values[0] {
	case "reject":
		return errors.New("told to reject")
	case "fatal":
		return keylane.Fatal("told to stop")
	case "crash":
		explode()
	case "delete":
		return keylane.Delete("t", []string{"id"}, nil, [][]any{{key}})
	case "update":
		return keylane.Update("t", []string{"id", "x"}, []string{"id"}, nil, [][]any{{key, values[1]}})
	case "mark":
		return keylane.SoftDelete("t", "x", []string{"id"}, nil, [][]any{{values[1], key}})
	}
	if err := keylane.Upsert("t", []string{"id", "x", "n"}, []string{"id"}, nil, [][]any{{key, values[1], values[2]}}); err != nil {
		return err
	}
	rows, err := keylane.Query("SELECT n FROM t WHERE id = ?", key)
	if err != nil {
		return err
	}
	matched, err := keylane.Execute("UPDATE t SET copy = ? WHERE id = ?", rows[0][0], key)
	fmt.Println("matched", matched, rand.Float64())
	return err
}

func explode() { panic("told to crash") }

func init() {
	keylane.Export(func(config []byte) (keylane.Plugin, error) {
		var g guest
		if err := json.Unmarshal(config, &g); err != nil || g.Bad {
			return nil, &keylane.Problem{Setting: "bad", Message: "it is bad"}
		}
		return g, nil
	})
}

func main() {}
