// Fences, for a plugin whose contract is `fenced`. wit/ describes each function.
//
// The target keeps each key's highest fence. It refuses a lower one and accepts an equal one, in one step with the write.

import host from "keylane:sink/fence@1.1.0";
import { each as eachRecord, Fatal, type Written } from "./failures";

/** Throw this in `each` if the target changed nothing, because the key's fence there is `found`. */
export class Refused extends Error {
  constructor(readonly found: number | bigint) {
    super(`the target has the fence ${found}`);
  }
}

/** As keylane's `each`, but `apply` also gets the record's fence, and may throw `Refused`. */
export function each<T>(batch: T[], apply: (record: T, fence: number) => void): Written {
  const numbers = fences();
  if (numbers.length !== batch.length) {
    throw new Fatal("`fence.each` needs the whole batch, and a contract that is `fenced`");
  }
  return eachRecord([...batch.keys()], (index) => {
    try {
      apply(batch[index], numbers[index]);
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      refused(index, error.found);
    }
  });
}

/** The fence of each record of the batch, in order. A fence is below 2^53, so a number keeps it exact. */
export function fences(): number[] {
  return Array.from(host.fences(), Number);
}

/** The target refused the batch's record `index`, because its key has the fence `found`. List no failure for it. */
export function refused(index: number, found: number | bigint): void {
  host.refused(index, BigInt(found));
}

/** How long the target must remember the fence of a key that is deleted or has expired. */
export function windowMs(): number {
  return Number(host.windowMs());
}
