// The interfaces of wit/, which describes each item. A function throws its error as `payload`.

declare module "keylane:sink/types@1.0.0" {
  type Case<Tag, T> = { tag: Tag; val: T };
  export type Pairs = [string, string][];
  export type Value =
    | { tag: "null" }
    | Case<"boolean", boolean>
    | Case<"integer", bigint>
    | Case<"float", number>
    | Case<"bytes", Uint8Array>
    | Case<"decimal" | "text" | "json" | "date" | "time" | "timestamp", string>;
  export type Failure =
    | Case<"retry", { message: string; afterMs: bigint | null; all: boolean }>
    | Case<"reject" | "fatal", string>;
  export interface RecordFailure {
    index: number;
    failure: Failure;
  }
  export interface Record {
    key: string[];
    version: string[];
    token: string;
    operation: "upsert" | "delete";
    value: { tag: "absent" } | Case<"json", string> | Case<"raw", Uint8Array>;
    fieldTypes: Pairs;
    before: string | null;
    selected: (Value | null)[];
    kafkaKey: Uint8Array | null;
    headers: { name: string; value: Uint8Array | null }[];
    topic: string;
    partition: number;
    offset: bigint;
    timestamp: bigint | null;
    extensions: Pairs;
  }
}

declare module "keylane:sink/sql@1.0.0" {
  import type { Pairs, Value } from "keylane:sink/types@1.0.0";

  export interface Column {
    name: string;
    kind: Exclude<Value["tag"], "null"> | "other";
    sqlType: string;
    nullable: boolean;
    required: boolean;
    generated: boolean;
    foldingCollation: string | null;
    extensions: Pairs;
  }
  const sql: {
    describeTable(name: string): { columns: Column[]; unique: string[][]; extensions: Pairs };
    insert(name: string, columns: string[], rows: Value[][]): void;
    upsert(name: string, columns: string[], key: string[], version: string[], rows: Value[][]): void;
    delete(name: string, key: string[], version: string[], rows: Value[][]): void;
    query(statement: string, parameters: Value[]): { columns: string[]; rows: Value[][] };
    execute(statement: string, parameters: Value[]): bigint;
  };
  export default sql;
}

declare module "keylane:sink/rows@1.1.0" {
  import type { Value } from "keylane:sink/types@1.0.0";

  const rows: {
    update(name: string, columns: string[], key: string[], version: string[], rows: Value[][]): void;
    softDelete(name: string, column: string, key: string[], version: string[], rows: Value[][]): void;
    claimTable(name: string, source: string): string | null;
  };
  export default rows;
}

declare module "keylane:sink/schema@1.1.0" {
  import type { Pairs } from "keylane:sink/types@1.0.0";

  interface WantedTable {
    name: string;
    records: Uint32Array;
    key: string[];
    hasFields: boolean;
    skippedFields: string[];
    selected: Pairs;
    typed: Pairs;
    evolves: boolean;
    extensions: Pairs;
  }
  const schema: { ensureTables(tables: WantedTable[]): Uint32Array };
  export default schema;
}

declare module "keylane:sink/fence@1.1.0" {
  const fence: {
    fences(): BigUint64Array;
    refused(index: number, found: bigint): void;
    windowMs(): bigint;
  };
  export default fence;
}

declare module "keylane:sink/check@1.1.0" {
  const check: { requested(): boolean; warn(message: string): void };
  export default check;
}

declare module "keylane:sink/redis@1.1.0" {
  import type { Failure } from "keylane:sink/types@1.0.0";

  type Argument = { tag: "text"; val: string } | { tag: "bytes"; val: Uint8Array };
  export type Part =
    | Argument
    | { tag: "nil" }
    | { tag: "integer"; val: bigint }
    | { tag: "error"; val: string }
    | { tag: "array"; val: number };
  const redis: { send(url: string, commands: Argument[][]): Part[][]; failureOf(error: string): Failure };
  export default redis;
}

declare module "keylane:sink/http@1.0.0" {
  import type { Pairs } from "keylane:sink/types@1.0.0";

  interface Message {
    headers: Pairs;
    body: { tag: "text"; val: string } | { tag: "bytes"; val: Uint8Array };
    extensions: Pairs;
  }
  interface Response extends Message {
    status: number;
  }
  const http: {
    send(request: Message & { method: string; url: string; timeoutMs: number | null }): Response;
    check(response: Response): void;
  };
  export default http;
}

declare module "keylane:sink/log@1.0.0" {
  const log: { log(level: "debug" | "info" | "warn" | "error", message: string): void };
  export default log;
}

declare module "wasi:random/random@0.2.0" {
  const random: { getRandomU64(): bigint };
  export default random;
}

/** Writes to the host's log. */
declare var console: { [method in "debug" | "log" | "info" | "warn" | "error"]: (...parts: unknown[]) => void };
