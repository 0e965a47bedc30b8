// Reporting failures. Any other exception is a crash, which keylane tries again a few times.

import type * as wit from "keylane:sink/types@1.0.0";

/** The records of a batch that failed. */
export type Written = wit.RecordFailure[];

/** A `Reject`, `Retry` or `Fatal`. */
export class Failure extends Error {
  constructor(readonly payload: wit.Failure) {
    super(payload.tag === "retry" ? payload.val.message : payload.val);
  }
}

/** This record is bad. keylane holds it as `failed`. */
export class Reject extends Failure {
  constructor(message: string) {
    super({ tag: "reject", val: message });
  }
}

/** The set-up is wrong. The pipeline stops, and nothing is held. */
export class Fatal extends Failure {
  constructor(message: string) {
    super({ tag: "fatal", val: message });
  }
}

/** A retry may succeed. With `all` every key waits, not only this one. */
export class Retry extends Failure {
  constructor(message: string, { afterMs, all = false }: { afterMs?: number; all?: boolean } = {}) {
    const wait = afterMs === undefined ? null : BigInt(Math.max(0, Math.round(afterMs)));
    super({ tag: "retry", val: { message, afterMs: wait, all } });
  }
}

/** An error in `plugin.config`. keylane points at the line of `setting`. */
export class Problem extends Error {
  constructor(
    message: string,
    readonly setting: string | null = null,
  ) {
    super(message);
  }
}

/** What `each` has collected in this call. */
export const collected = { count: 0 };

/** Calls `apply` on every record in order, and collects the failures, which `write` must return. */
export function each<T>(batch: T[], apply: (record: T) => void): Written {
  return batch.flatMap((record, index) => {
    try {
      apply(record);
      return [];
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      collected.count++;
      return [{ index, failure: error.payload }];
    }
  });
}

/** Calls the host, and throws its error as a `Failure`. */
export function ask<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    const { payload } = error as { payload?: wit.Failure | string };
    if (payload === undefined) throw error;
    throw typeof payload === "string" ? new Reject(payload) : failureOf(payload);
  }
}

export function failureOf(failure: wit.Failure): Failure {
  if (failure.tag !== "retry") return new (failure.tag === "fatal" ? Fatal : Reject)(failure.val);
  const { message, afterMs, all } = failure.val;
  return new Retry(message, { afterMs: afterMs === null ? undefined : Number(afterMs), all });
}
