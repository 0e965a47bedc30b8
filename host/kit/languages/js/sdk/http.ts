// HTTP for external plugins, to the hosts that their contracts name.

import host, { type Response } from "keylane:sink/http@1.0.0";
import { ask } from "./failures";

export type { Response };

export interface Options {
  headers?: { [name: string]: string };
  body?: string | Uint8Array;
  timeoutMs?: number;
}

/** Returns the response whatever its status, or throws `Retry` after a network error. */
export function send(method: string, url: string, { headers = {}, body = "", timeoutMs = 10_000 }: Options = {}): Response {
  const bytes = typeof body === "string" ? utf8(body) : body;
  return ask(() => host.send({ method, url, headers: Object.entries(headers), body: bytes, timeoutMs, extensions: [] }));
}

/** Unless its status is 2xx, throws the `Failure` that the status usually means. */
export function check(response: Response): void {
  ask(() => host.check(response));
}

/** Its body, which must be UTF-8. */
export function text({ body }: Response): string {
  return decodeURIComponent(Array.from(body, (byte) => `%${byte.toString(16).padStart(2, "0")}`).join(""));
}

// QuickJS has no TextEncoder.
function utf8(text: string): Uint8Array {
  const binary = unescape(encodeURIComponent(text));
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}
