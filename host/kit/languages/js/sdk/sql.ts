// The store's database, inside the guard's transaction. wit/ describes each function.
// After an error keylane rolls the whole call back, even if the plugin catches it.

import hostRows from "keylane:sink/rows@1.1.0";
import schema from "keylane:sink/schema@1.1.0";
import host from "keylane:sink/sql@1.0.0";
import { ask } from "./failures";
import { fromWit, toWit, type Value } from "./values";

/** The columns by which rows are matched, and the version columns, which must not decrease. */
export interface Match {
  key: string[];
  version?: string[];
}

const convert = (rows: Value[][]) => rows.map((row) => row.map(toWit));

export function describeTable(table: string): ReturnType<typeof host.describeTable> {
  return ask(() => host.describeTable(table));
}

/**
 * Has the table created or altered, with a column for each field. Needs `ddl`. Returns the indexes of the deletes that
 * have nothing to delete, because there is no table yet.
 */
export function ensureTable(table: string, batch: readonly unknown[], key: string[] = []): number[] {
  const records = Uint32Array.from(batch.keys());
  const columns = { key, hasFields: true, skippedFields: [], selected: [], typed: [] };
  return [...ask(() => schema.ensureTables([{ name: table, records, ...columns, evolves: true, extensions: [] }]))];
}

export function insert(table: string, columns: string[], rows: Value[][]): void {
  ask(() => host.insert(table, columns, convert(rows)));
}

/** Each row must have a key of its own. */
export function upsert(table: string, columns: string[], rows: Value[][], { key, version = [] }: Match): void {
  ask(() => host.upsert(table, columns, key, version, convert(rows)));
}

/** Each row has its values for `key`, and then for `version`. */
export function remove(table: string, rows: Value[][], { key, version = [] }: Match): void {
  ask(() => host.delete(table, key, version, convert(rows)));
}

/** Like `upsert`, but a row that the table lacks fails the call. */
export function update(table: string, columns: string[], rows: Value[][], { key, version = [] }: Match): void {
  ask(() => hostRows.update(table, columns, key, version, convert(rows)));
}

/** Like `remove`, but sets `column`, whose value comes first in each row. Needs `softDeletes`. */
export function softDelete(table: string, column: string, rows: Value[][], { key, version = [] }: Match): void {
  ask(() => hostRows.softDelete(table, column, key, version, convert(rows)));
}

/** Needs `rawSql`, and a `?` for each parameter. */
export function query(statement: string, ...parameters: Value[]): Value[][] {
  return ask(() => host.query(statement, parameters.map(toWit))).rows.map((row) => row.map(fromWit));
}

/** Like `query`, but returns how many rows the statement matched. */
export function execute(statement: string, ...parameters: Value[]): number {
  return Number(ask(() => host.execute(statement, parameters.map(toWit))));
}
