// Write keylane plugins in TypeScript or JavaScript: a plugin's default export is a `Create`.
//
// The engine is QuickJS. It has ES2023 and `console`, but nothing of Node's or a browser's, and every
// call is synchronous.

import "./console";
import type { Written } from "./failures";
import type { Record } from "./record";

export * as check from "./check";
export { each, Failure, Fatal, Problem, Reject, Retry, type Written } from "./failures";
export * as fence from "./fence";
export * as http from "./http";
export type { Record } from "./record";
export * as redis from "./redis";
export * as sql from "./sql";
export { Decimal, Json, type Value } from "./values";

/** The pipeline's `plugin.config`. */
export type Config = { readonly [name: string]: unknown };

/** Throw `Problem` for an error in the configuration. */
export type Create = (config: Config) => Plugin;

/** What keylane must enforce, and what the plugin needs. wit/ describes the fields. */
export interface Contract {
  key: string[];
  version: string[];
  mode?: "latest" | "every" | "sequence";
  first?: number | bigint;
  id?: string;
  select?: string[];
  tables?: string[];
  rawSql?: boolean;
  ddl?: boolean;
  softDeletes?: boolean;
  /** With hosts, the plugin is external: it has HTTP in place of SQL, and by default one record a call. */
  hosts?: string[];
  /** The URLs of Redis servers. With one, the plugin is external too. */
  redis?: string[];
  maxBatch?: number;
  /** The plugin sends each record with its `fence`, and the target refuses a lower one. */
  fenced?: boolean;
}

export interface Plugin {
  contract: Contract;
  /**
   * Checks the set-up before any record is read. It can read through `sql`, but not write. An external plugin checks
   * its target here, if `check.requested()`.
   */
  open?(): void;
  /** Applies a batch. A key's records are in version order, and must take effect in that order. */
  write(batch: Record[]): Written | void;
}
