// The words for each action on held records, and an action on all the records that a filter selects.

import { messageOf, pathOf, request } from "./api.js";
import { count, dismiss, records, report } from "./dom.js";

/** @type {Record<string, { label: string, question: (what: string) => string, result: string }>} */
export const ACTIONS = {
  retry: { label: "Retry", question: (what) => `Retry ${what}?`, result: "Retry requested" },
  force: {
    label: "Apply anyway",
    question: (what) => `Apply ${what} anyway? This overrides the check of versions, and can’t be undone.`,
    result: "Forced retry requested",
  },
  gap: {
    label: "Skip the gap",
    question: (what) => `Apply ${what} without the missing versions? If they arrive later, they will be dropped.`,
    result: "Gap skipped",
  },
  skip: { label: "Skip", question: (what) => `Drop ${what} permanently?`, result: "Skipped" },
};

/** @type {Record<string, string>} */
const FILTER_NAMES = {
  key: "Key",
  reason: "Reason",
  pattern: "Error",
  error: "Error contains",
  topic: "Topic",
  since: "Held since",
  until: "Held until",
};

/** A record's topic, partition and offset in words. @param {string} place */
export const inWords = (place) => place.replace(/ @ (\d+)$/, " offset $1");

/**
 * Counts the records, asks, and then changes exactly the records that were counted. Returns whether any may have changed.
 * @param {string} name @param {string} action @param {Record<string, string>} filter
 */
export async function actOnAll(name, action, filter) {
  const { question, result } = ACTIONS[action];
  let changed = 0;
  try {
    report("working", `${name}: counting the records…`);
    /** @type {{ plan: string, count: number, first: { key: string | null, place: string } | null, left: { reason: string, count: number }[], partial: boolean }} */
    const plan = (await request(pathOf(name, `plan/${action}`, filter), { method: "POST" })).body;
    const notes = plan.left.map((left) => `The action doesn’t apply to ${records(left.count)} held as ${left.reason}.`);
    if (plan.partial) notes.push("There was no time to search all held records. Repeat the action for the rest, or use keylane held.");
    if (!plan.first) throw new Error(["no record was changed.", ...notes].join(" "));

    const first = `key ${plan.first.key ?? "(none)"}, ${inWords(plan.first.place)}`;
    const selection = Object.entries(filter).map(([term, text]) => `${FILTER_NAMES[term]}: ${text}`);
    const lines = [`Pipeline: ${name}`, ...selection, `${plan.count === 1 ? "Record" : "First record"}: ${first}`, ...notes];
    dismiss();
    if (!confirm(`${question(records(plan.count))}\n\n${lines.join("\n")}`)) return false;

    for (let remaining = plan.count; remaining > 0; ) {
      report("working", `${name}: ${count(plan.count - remaining)} of ${records(plan.count)} done…`);
      const { body } = await request(pathOf(name, `apply/${plan.plan}`), { method: "POST" });
      changed += body.changed;
      remaining = body.remaining;
    }
    if (changed < plan.count) notes.push(`Left ${records(plan.count - changed)} that had changed meanwhile.`);
    report("done", [`${result}: ${records(changed)} of ${name}.`, ...notes].join(" "));
  } catch (error) {
    report("error", `${name}: ${messageOf(error)}${changed ? ` (after at least ${records(changed)} had been changed)` : ""}`);
  }
  return true;
}
