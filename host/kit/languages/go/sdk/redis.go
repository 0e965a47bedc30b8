package keylane

import (
	"fmt"
	"unicode/utf8"

	wit "go.bytecodealliance.org/pkg/wit/types"

	redis "keylane/wit/keylane_sink_redis"
)

// RedisCommand is a command's name and its arguments: strings, byte slices or numbers.
type RedisCommand []any

// RedisError is an error reply. It starts with a code, such as WRONGTYPE.
type RedisError string

// Err returns the error that the reply usually means.
func (e RedisError) Err() error {
	return fromFailure(ask(func() redis.Failure { return redis.FailureOf(string(e)) }))
}

// RedisSend sends one pipeline to a URL that the contract names, and returns a reply for each command.
// A reply is nil, an int64, a string with any bytes, a RedisError, or a []any of replies.
func RedisSend(url string, commands ...RedisCommand) ([]any, error) {
	encoded := mapped(commands, func(command RedisCommand) []redis.Argument { return mapped(command, toArgument) })
	result := ask(func() wit.Result[[][]redis.Part, redis.Failure] { return redis.Send(url, encoded) })
	if result.IsErr() {
		return nil, fromFailure(result.Err())
	}
	return mapped(result.Ok(), func(parts []redis.Part) any { return nextReply(&parts) }), nil
}

// RedisRun sends one command. An error reply becomes the error that it usually means.
func RedisRun(url string, command ...any) (any, error) {
	replies, err := RedisSend(url, command)
	if err != nil {
		return nil, err
	}
	if failed, ok := replies[0].(RedisError); ok {
		return nil, failed.Err()
	}
	return replies[0], nil
}

func toArgument(argument any) redis.Argument {
	if bytes, ok := argument.([]byte); ok {
		argument = string(bytes)
	}
	content := fmt.Sprint(argument)
	if utf8.ValidString(content) {
		return redis.MakeArgumentText(content)
	}
	return redis.MakeArgumentBytes([]byte(content))
}

func nextReply(parts *[]redis.Part) any {
	part := (*parts)[0]
	*parts = (*parts)[1:]
	switch part.Tag() {
	case redis.PartInteger:
		return part.Integer()
	case redis.PartText:
		return part.Text()
	case redis.PartBytes:
		return string(part.Bytes())
	case redis.PartError:
		return RedisError(part.Error())
	case redis.PartArray:
		items := make([]any, part.Array())
		for index := range items {
			items[index] = nextReply(parts)
		}
		return items
	default:
		return nil
	}
}
