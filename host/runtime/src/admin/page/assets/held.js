// The list of held records, with its filter, its pages and its bulk actions.
//
// Only the operator moves rows. A poll updates rows in place, and may add rows at the end.

import { pathOf, poll, request } from "./api.js";
import { actOnAll } from "./bulk.js";
import { Causes, groupsOf, total } from "./causes.js";
import { actionButtons, count, enable, find, onClick, records, setText } from "./dom.js";
import { Row } from "./row.js";

/** @import { Cause, Group } from "./causes.js" */
/** @import { Held } from "./row.js" */

const INTERVAL_MS = 1000;

/** Resolved rows stay until a refresh, so the list stops growing here. */
const MAX_ROWS = 200;

const form = /** @type {HTMLFormElement} */ (find("filter"));

let pipeline = "";
/** The form's fields, as they were last submitted. @type {Record<string, string>} */
let fields = {};
/** @type {Cause} */
let cause = {};
/** Where each page so far starts, and how many records came before it. @type {{ after?: string, before: number }[]} */
let pages = [{ before: 0 }];
let counts = newCounts();
let list = newList();

function newCounts() {
  return {
    polling: new AbortController(),
    buttons: new Causes(selectCause),
    groups: /** @type {Group[] | null} */ (null),
    isPartial: false,
  };
}

function newList() {
  return {
    polling: new AbortController(),
    rows: /** @type {Map<number, Row>} */ (new Map()),
    isLoaded: false,
    next: /** @type {string | null} */ (null),
    hasUnseen: false,
    error: "",
  };
}

/** @param {string} name */
export function showHeldOf(name) {
  pipeline = name;
  find("held").replaceChildren();
  form.reset();
}

/** @param {string} key */
export function showHeldOfKey(key) {
  for (const input of form.querySelectorAll("input")) input.value = input.name === "key" ? key : "";
  applyFields({ key });
  goToList();
}

function goToList() {
  find("held-heading").focus();
  find("held-heading").scrollIntoView();
}

/** @param {Record<string, string>} submitted */
function applyFields(submitted) {
  fields = submitted;
  loadCounts();
  selectCause({});
}

/** @param {Cause} selected */
function selectCause(selected) {
  cause = selected;
  loadPage([{ before: 0 }]);
}

function loadCounts() {
  counts.polling.abort();
  counts = newCounts();
  const { signal } = counts.polling;
  const update = async () => {
    const { body } = await request(pathOf(pipeline, "causes", fields), { signal });
    counts.groups = body.groups;
    counts.isPartial = body.partial;
    showSummary();
  };
  poll(INTERVAL_MS, signal, update, () => {
    counts.groups = null;
    showSummary();
  });
}

/** The old rows stay, inert, until the new rows have come. Otherwise the window would scroll. @param {typeof pages} path */
function loadPage(path) {
  pages = path;
  list.polling.abort();
  list = newList();
  find("held").inert = true;
  showSummary();
  poll(INTERVAL_MS, list.polling.signal, updateRows, (message) => {
    if (!list.isLoaded) find("held").replaceChildren();
    list.error = message;
    showSummary();
  });
}

async function updateRows() {
  const { signal } = list.polling;
  const askedAt = performance.now();
  const after = pages.at(-1)?.after;
  const { body, headers } = await request(pathOf(pipeline, "held", { ...fields, ...cause, ...(after && { after }) }), { signal });
  const page = /** @type {Held[]} */ (body);
  const current = new Map(page.map((held) => [held.row, held]));
  // A row that has left the page may still be held, under another reason or error.
  const missing = [...list.rows].filter(([id, row]) => !row.isResolved && !current.has(id)).map(([id]) => id);
  if (missing.length > 0) {
    const others = await request(pathOf(pipeline, "rows", { rows: missing.join() }), { signal });
    for (const held of others.body) current.set(held.row, held);
  }
  list.rows.forEach((row, id) => row.update(current.get(id), askedAt));

  if (!list.isLoaded) find("held").replaceChildren();
  const unseen = page.filter((held) => !list.rows.has(held.row));
  const canGrow = list.next === null && list.rows.size + unseen.length <= MAX_ROWS;
  if (canGrow) {
    list.next = headers.get("keylane-next");
    for (const held of unseen) {
      const row = new Row(pipeline, held);
      list.rows.set(held.row, row);
      find("held").append(row.element);
    }
  }
  find("held").inert = false;
  Object.assign(list, { isLoaded: true, hasUnseen: !canGrow && unseen.length > 0, error: "" });
  showSummary();
}

const openRows = () => [...list.rows.values()].filter((row) => !row.isResolved).length;

function showSummary() {
  const selected = groupsOf(counts.groups ?? [], cause);
  if (counts.groups) counts.buttons.show(counts.groups, cause);
  for (const [action, button] of actionButtons("bulk")) {
    enable(button, selected.some((group) => group.actions.includes(action)));
  }
  enable(find("previous"), pages.length > 1);
  enable(find("next"), list.next !== null);
  find("refresh").classList.toggle("wanted", list.hasUnseen || openRows() < list.rows.size);
  find("held-table").hidden = find("held").childElementCount === 0;
  find("showing").className = list.error ? "error" : "";
  setText(find("showing"), describeList(counts.groups && total(selected)));
}

/** @param {number | null} selected */
function describeList(selected) {
  if (list.error) return `${list.isLoaded ? "This list is out of date" : "The held records can’t be listed"}: ${list.error}`;
  if (!list.isLoaded) return "Loading…";
  if (list.rows.size === 0) {
    if (list.next) return "No match so far. Next searches further.";
    if (pages.length > 1) return "There are no more records.";
    return Object.keys({ ...fields, ...cause }).length > 0 ? "No held record matches." : "Nothing is held.";
  }
  const all = selected === null ? "" : ` of ${counts.isPartial ? "at least " : ""}${records(selected)}`;
  if (openRows() < list.rows.size || list.hasUnseen) {
    return `Showing ${count(openRows())}${all}. The list has changed, and keeps its rows until you refresh.`;
  }
  const before = pages.at(-1)?.before ?? 0;
  return `Showing ${count(before + 1)}–${count(before + list.rows.size)}${all}.`;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const filled = [...form.querySelectorAll("input")].filter((input) => input.value !== "");
  applyFields(Object.fromEntries(filled.map((input) => [input.name, input.value])));
});
form.addEventListener("reset", () => applyFields({}));
onClick(find("to-held"), goToList);
onClick(find("refresh"), () => {
  loadCounts();
  loadPage(pages);
});
onClick(find("previous"), () => loadPage(pages.slice(0, -1)));
onClick(find("next"), () => loadPage([...pages, { after: list.next ?? "", before: (pages.at(-1)?.before ?? 0) + openRows() }]));
for (const [action, button] of actionButtons("bulk")) {
  onClick(button, async () => {
    const shown = list;
    if ((await actOnAll(pipeline, action, { ...fields, ...cause })) && list === shown) selectCause(cause);
  });
}
