// Explains a key, and offers actions on all of its held records.

import { pathOf, poll, request } from "./api.js";
import { actOnAll } from "./bulk.js";
import { actionButtons, enable, find, make, onClick, setChildren } from "./dom.js";
import { showHeldOfKey } from "./held.js";
import { selected } from "./pipelines.js";

/** @import { Held } from "./row.js" */

const INTERVAL_MS = 2000;

const input = /** @type {HTMLInputElement} */ (find("key"));
let shown = { pipeline: "", key: "", polling: new AbortController() };

export function closeLookUp() {
  shown.polling.abort();
  find("looked-up").hidden = true;
  setChildren(find("explanation"), []);
}

/** @param {string} pipeline @param {string} key */
function lookUp(pipeline, key) {
  shown.polling.abort();
  shown = { pipeline, key, polling: new AbortController() };
  const { signal } = shown.polling;
  const update = async () => {
    const explained = await request(pathOf(pipeline, "explain", { key }), { signal });
    const held = explained.body.held > 0 ? (await request(pathOf(pipeline, "held", { key }), { signal })).body : [];
    show(explained.body.sentences, held);
  };
  show(["Looking up…"], []);
  find("looked-up").hidden = false;
  poll(INTERVAL_MS, signal, update, (message) => show([`The key can’t be looked up: ${message}`], []));
}

/** @param {string[]} sentences @param {Held[]} held */
function show(sentences, held) {
  setChildren(find("explanation"), sentences.map((sentence) => make("p", {}, sentence)));
  for (const [action, button] of actionButtons("key-actions")) {
    enable(button, held.some((row) => row.actions.includes(action)));
  }
  enable(find("key-records"), held.length > 0);
}

find("look-up").addEventListener("submit", (event) => {
  event.preventDefault();
  const pipeline = selected();
  if (!pipeline) return;
  lookUp(pipeline.name, input.value);
  find("explanation").focus();
});
// A record's message asks with an event, since its key may have characters that the field can't hold.
find("message").addEventListener("look-up", (event) => {
  const { pipeline, key } = /** @type {CustomEvent} */ (event).detail;
  input.value = key;
  lookUp(pipeline, key);
  find("explanation").focus();
});
onClick(find("key-records"), () => showHeldOfKey(shown.key));
for (const [action, button] of actionButtons("key-actions")) {
  onClick(button, () => actOnAll(shown.pipeline, action, { key: shown.key }));
}
