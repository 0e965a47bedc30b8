// Redis and Valkey for external plugins, at the URLs that their contracts name. wit/ describes each function.

import host, { type Part } from "keylane:sink/redis@1.1.0";
import { ask, type Failure, failureOf } from "./failures";

export type Argument = string | number | bigint | Uint8Array;

/** A string is text if it is UTF-8. An integer is a `bigint` only if no number can hold it. */
export type Reply = null | number | bigint | string | Uint8Array | ErrorReply | Reply[];

/** An error reply. Its message starts with a code, such as `WRONGTYPE`. */
export class ErrorReply {
  constructor(readonly message: string) {}

  /** What the error usually means. */
  failure(): Failure {
    return failureOf(host.failureOf(this.message));
  }
}

/** Sends one pipeline, and returns a reply for each command, even if it is an `ErrorReply`. */
export function send(url: string, commands: Argument[][]): Reply[] {
  const encoded = commands.map((command) => command.map(encode));
  return ask(() => host.send(url, encoded)).map((parts) => nextReply(parts.values()));
}

/** Sends one command. After an error reply, it throws the `Failure` that the error usually means. */
export function run(url: string, ...command: Argument[]): Reply {
  const [reply] = send(url, [command]);
  if (reply instanceof ErrorReply) throw reply.failure();
  return reply;
}

function encode(val: Argument) {
  return val instanceof Uint8Array ? { tag: "bytes" as const, val } : { tag: "text" as const, val: String(val) };
}

function nextReply(parts: Iterator<Part>): Reply {
  const part: Part = parts.next().value;
  switch (part.tag) {
    case "nil":
      return null;
    case "integer":
      return Number.isSafeInteger(Number(part.val)) ? Number(part.val) : part.val;
    case "error":
      return new ErrorReply(part.val);
    case "array":
      return Array.from({ length: part.val }, () => nextReply(parts));
    default:
      return part.val;
  }
}
