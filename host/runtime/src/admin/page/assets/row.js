// One row of the list. It stays in its place, with its buttons, whatever happens to its record.

import { messageOf, pathOf, request } from "./api.js";
import { ACTIONS, inWords } from "./bulk.js";
import { enable, make, onClick, report, setText } from "./dom.js";
import { showMessage } from "./message.js";

/**
 * @typedef {{ row: number, reason: string, key: string | null, place: string, age: string, error: string,
 *   value: string | null, requested: boolean, actions: string[] }} Held
 */

export class Row {
  isResolved = false;
  /** An answer to a request from before this time doesn't know of the row's last action. */
  #actedAt = 0;
  #isRequested = false;
  #pipeline;
  #held;
  #badge = make("span");
  #age = make("span", { class: "quiet one-line" });
  #error = make("p");
  #value = make("code", { class: "one-line" });
  #outcome = make("p", { hidden: "" });
  #view = make("button", { type: "button", "data-action": "view" }, "View");
  #apply = make("button", { type: "button", class: "absent" });
  #skip = make("button", { type: "button", "data-action": "skip", class: "danger" }, ACTIONS.skip.label);

  /** @param {string} pipeline @param {Held} held */
  constructor(pipeline, held) {
    this.#pipeline = pipeline;
    this.#held = held;
    const key = held.key ?? "(no key)";
    const cells = [
      [this.#badge, this.#age],
      [make("code", { class: "one-line", title: key }, key), make("p", { class: "quiet place", title: held.place }, held.place)],
      [make("div", { class: "detail" }, this.#error, this.#value, this.#outcome)],
      [make("div", { class: "buttons", role: "group", "aria-label": this.#name() }, this.#view, this.#apply, this.#skip)],
    ];
    this.element = make("tr", { "data-row": held.row }, ...cells.map((children) => make("td", {}, ...children)));
    onClick(this.#view, () => showMessage(pipeline, held.row));
    onClick(this.#apply, () => this.#act(this.#apply.dataset.action ?? ""));
    onClick(this.#skip, () => this.#act("skip"));
    this.update(held, performance.now());
  }

  /** `held` is undefined if the record is no longer held. @param {Held | undefined} held @param {number} askedAt */
  update(held, askedAt) {
    if (askedAt < this.#actedAt || this.isResolved) return;
    if (!held) return this.#resolve("Resolved: no longer held");
    if (this.#isRequested && !held.requested) this.#say("error", `Tried, and held again as ${held.reason}`);
    this.#isRequested &&= held.requested;
    this.#held = held;
    this.#badge.setAttribute("class", `badge ${held.reason}`);
    this.#error.setAttribute("title", held.error);
    setText(this.#badge, held.reason);
    setText(this.#age, held.age);
    setText(this.#error, held.error);
    setText(this.#value, (held.value ?? "").replaceAll(/\s+/g, " "));
    const action = held.actions.find((offered) => offered !== "skip");
    if (action) {
      this.#apply.dataset.action = action;
      this.#apply.classList.remove("absent");
      setText(this.#apply, ACTIONS[action].label);
    } else if (held.requested && held.reason !== "waiting" && !this.#isRequested) {
      this.#isRequested = true;
      this.#say("working", "Requested: waits for a running instance");
    }
    enable(this.#apply, action !== undefined);
    enable(this.#skip, held.actions.includes("skip"));
  }

  #name() {
    return `key ${this.#held.key ?? "(none)"}, ${inWords(this.#held.place)}`;
  }

  /** @param {string} action */
  async #act(action) {
    const { row, reason, key, place } = this.#held;
    const { question, result } = ACTIONS[action];
    const facts = `Pipeline: ${this.#pipeline}\nKey: ${key ?? "(none)"}\nRecord: ${inWords(place)}\nReason: ${reason}`;
    if (action !== "retry" && !confirm(`${question("this record")}\n\n${facts}`)) return;
    this.#actedAt = Infinity;
    this.#say("working", "Sending…");
    try {
      await request(pathOf(this.#pipeline, `held/${row}/${action}`, { reason }), { method: "POST" });
      if (action === "skip") {
        this.#resolve(result);
      } else {
        this.#isRequested = true;
        this.#say("working", result);
        enable(this.#apply, false);
      }
      report("done", `${result}: ${this.#name()}, of ${this.#pipeline}.`);
    } catch (error) {
      this.#say("error", messageOf(error));
      report("error", `${this.#pipeline}, ${this.#name()}: ${messageOf(error)}`);
    }
    this.#actedAt = performance.now();
  }

  /** @param {string} text */
  #resolve(text) {
    this.isResolved = true;
    this.element.classList.add("resolved");
    this.#say("done", text);
    [this.#view, this.#apply, this.#skip].forEach((button) => enable(button, false));
  }

  /** The text takes the place of the value. @param {string} kind @param {string} text */
  #say(kind, text) {
    this.#value.setAttribute("hidden", "");
    this.#outcome.removeAttribute("hidden");
    this.#outcome.setAttribute("class", `outcome one-line ${kind}`);
    setText(this.#outcome, text);
  }
}
