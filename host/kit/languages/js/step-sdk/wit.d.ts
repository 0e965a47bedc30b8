// The world `transform` of wit/sink.wit, which describes each item.

declare module "keylane:sink/step@1.1.0" {
  type Payload = { tag: "json"; val: string } | { tag: "raw"; val: Uint8Array };
  export type Outcome = { tag: "unchanged" | "dropped" } | { tag: "changed"; val: Payload };
  export interface Input {
    value: Payload;
    operation: "upsert" | "delete";
    isBefore: boolean;
    fieldTypes: [string, string][];
    kafkaKey: Uint8Array | null;
    headers: { name: string; value: Uint8Array | null }[];
    topic: string;
    partition: number;
    offset: bigint;
    timestamp: bigint | null;
    extensions: [string, string][];
  }
}

declare module "keylane:sink/log@1.0.0" {
  const log: { log(level: "debug" | "info" | "warn" | "error", message: string): void };
  export default log;
}

/** Writes to the host's log. */
declare var console: { [method in "debug" | "log" | "info" | "warn" | "error"]: (...parts: unknown[]) => void };
