// A dialog with a held record's whole message.

import { messageOf, pathOf, request } from "./api.js";
import { inWords } from "./bulk.js";
import { find, make, onClick, report, setText } from "./dom.js";

const dialog = /** @type {HTMLDialogElement} */ (find("message"));
let loading = new AbortController();
let shown = { pipeline: "", key: "" };

/** The server sends binary data in a field of another name. @param {Record<string, string | null>} object @param {string} name */
const textOf = (object, name) => (`${name}_base64` in object ? `(binary, in base64) ${object[`${name}_base64`]}` : object[name]);

export function closeMessage() {
  loading.abort();
  dialog.close();
}

/** @param {string} pipeline @param {number} row */
export async function showMessage(pipeline, row) {
  loading.abort();
  loading = new AbortController();
  const { signal } = loading;
  let held;
  try {
    held = (await request(pathOf(pipeline, `held/${row}`), { signal })).body;
  } catch (error) {
    if (!signal.aborted) report("error", `${pipeline}: ${messageOf(error)}`);
    return;
  }
  const { message } = held;
  const header = (/** @type {Record<string, string>} */ pair) => ["Header", `${textOf(pair, "name")}: ${textOf(pair, "value") ?? "–"}`];
  const fields = [
    ["Reason", held.reason],
    ["Error", held.error],
    ["Key", held.key],
    ["Record", inWords(held.place)],
    ["Held at", held.held_at],
  ];
  if (message) fields.push(["Timestamp", message.timestamp], ["Message key", textOf(message, "key")], ...message.headers.map(header));
  shown = { pipeline, key: held.key };
  setText(find("message-heading"), `Row ${row} of ${pipeline}`);
  find("message-fields").replaceChildren(...fields.flatMap(([name, text]) => [make("dt", {}, name), make("dd", {}, text ?? "–")]));
  // The value is not parsed and indented, since that would round large numbers.
  setText(find("message-value"), message ? (textOf(message, "value") ?? "(no value: a tombstone)") : "(the message is lost)");
  setText(find("message-advice"), held.advice);
  find("message-key").hidden = held.key === null;
  dialog.showModal();
}

onClick(find("message-key"), () => {
  dialog.close();
  dialog.dispatchEvent(new CustomEvent("look-up", { detail: shown }));
});
