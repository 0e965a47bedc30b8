// The counts of held records by reason and error. Each count is a button that selects its records.

import { count, find, make, onClick, setText } from "./dom.js";

/**
 * @typedef {{ reason: string, pattern: string | null, label: string, count: number, actions: string[] }} Group
 * @typedef {{ reason?: string, pattern?: string }} Cause
 */

/** @param {Group[]} groups @param {Cause} cause */
export const groupsOf = (groups, { reason, pattern }) =>
  groups.filter((group) => (reason ?? group.reason) === group.reason && (pattern ?? group.pattern) === group.pattern);

/** @param {Group[]} groups */
export const total = (groups) => groups.reduce((sum, group) => sum + group.count, 0);

/** Buttons are added and updated, but never replaced, because one of them may have the focus. */
export class Causes {
  /** @type {Map<string, { cause: Cause, button: Element }>} */
  #buttons = new Map();
  #onSelect;

  /** @param {(cause: Cause) => void} onSelect */
  constructor(onSelect) {
    this.#onSelect = onSelect;
    find("causes").replaceChildren();
  }

  /** @param {Group[]} groups @param {Cause} selected */
  show(groups, selected) {
    this.#button({}, () => find("causes"), "All causes");
    for (const { reason, pattern, label } of groups) {
      const heading = this.#button({ reason }, () => find("causes").appendChild(make("section")), reason);
      heading.children[0].setAttribute("class", `badge ${reason}`);
      if (pattern === null) continue;
      const button = this.#button({ reason, pattern }, () => /** @type {Element} */ (heading.parentElement), label);
      button.setAttribute("class", "pattern");
      button.setAttribute("title", label);
    }
    for (const { cause, button } of this.#buttons.values()) {
      setText(button.children[1], count(total(groupsOf(groups, cause))));
      button.setAttribute("aria-pressed", String(cause.reason === selected.reason && cause.pattern === selected.pattern));
    }
  }

  /** @param {Cause} cause @param {() => Element} parent @param {string} label */
  #button(cause, parent, label) {
    const id = JSON.stringify(cause);
    let button = this.#buttons.get(id)?.button;
    if (!button) {
      button = parent().appendChild(make("button", { type: "button" }, make("span"), make("b")));
      onClick(button, () => this.#onSelect(cause));
      this.#buttons.set(id, { cause, button });
    }
    setText(button.children[0], label);
    return button;
  }
}
