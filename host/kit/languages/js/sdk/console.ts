// `console`, on the host's log.

import host from "keylane:sink/log@1.0.0";

function show(part: unknown): string {
  const plain = (_: string, value: unknown) => (typeof value === "bigint" ? value.toString() : value);
  return typeof part === "object" && !(part instanceof Error) ? JSON.stringify(part, plain) : String(part);
}

function at(level: Parameters<typeof host.log>[0]): (...parts: unknown[]) => void {
  return (...parts) => host.log(level, parts.map(show).join(" "));
}

globalThis.console = { debug: at("debug"), log: at("info"), info: at("info"), warn: at("warn"), error: at("error") };
