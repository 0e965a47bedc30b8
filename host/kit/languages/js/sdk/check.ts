// Checking an external plugin's target, in `keylane validate` and at each start and reload of `keylane run`.

import host from "keylane:sink/check@1.1.0";

/** Whether this `open` is to check the target. Only then can it use `http`. */
export function requested(): boolean {
  return host.requested();
}

/** Adds a warning to the output of `validate`, and to the log of `run`. */
export function warn(message: string): void {
  host.warn(message);
}
