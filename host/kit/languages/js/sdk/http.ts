// HTTP for external plugins, to the hosts that their contracts name.

import host from "keylane:sink/http@1.0.0";
import { ask } from "./failures";

export interface Options {
  headers?: { [name: string]: string };
  body?: string | Uint8Array;
  timeoutMs?: number;
}

export interface Response {
  status: number;
  headers: [string, string][];
  /** Text, if it is UTF-8. */
  body: string | Uint8Array;
}

/** Returns the response whatever its status, or throws `Retry` after a network error. */
export function send(method: string, url: string, options: Options = {}): Response {
  const { headers = {}, body = "", timeoutMs = 10_000 } = options;
  const found = ask(() => host.send({ method, url, timeoutMs, ...message(Object.entries(headers), body) }));
  return { status: found.status, headers: found.headers, body: found.body.val };
}

/** Unless its status is 2xx, throws the `Failure` that the status usually means. */
export function check({ status, headers, body }: Response): void {
  ask(() => host.check({ status, ...message(headers, body) }));
}

function message(headers: [string, string][], val: string | Uint8Array) {
  const body = typeof val === "string" ? { tag: "text" as const, val } : { tag: "bytes" as const, val };
  return { headers, body, extensions: [] };
}
