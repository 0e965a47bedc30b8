// The web page's script. It inserts all data from the server as text nodes, never as markup.

/**
 * @typedef {{ name: string, state: string, cause: string | null, hash: string, settings: Record<string, string>,
 *   tally: Record<string, number>, lag: number | null, held: number | null, oldest: string | null, buffer: number }} Pipeline
 * @typedef {{ row: number, reason: string, key: string | null, place: string, age: string, error: string,
 *   value: string | null, actions: string[] }} Held
 * @typedef {{ time: number, tally: Record<string, number>, lag: number }} Sample
 */

const OUTCOMES = ["applied", "superseded", "duplicate", "stale", "ignored", "held"];
const INTERVAL_MS = 1000;

/** A plot shows all samples since the page was opened, within these limits. */
const MIN_PLOT_SECONDS = 20;
const MAX_PLOT_SECONDS = 300;

/** Each action's label and, if the action can't be undone, its confirmation question. @type {Record<string, string[]>} */
const ACTIONS = {
  retry: ["Retry"],
  force: ["Apply anyway", "Apply this record out of order?"],
  gap: ["Skip the gap", "Continue without the missing versions? If they arrive later, they will be dropped."],
  skip: ["Skip", "Drop this record permanently?"],
};

/** @type {Map<string, Sample[]>} */
const samples = new Map();
/** @type {Pipeline | undefined} */
let current;
let isUnreachable = false;

/** @param {string} id */
const find = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {number | null} number */
const count = (number) => (number === null ? "–" : Math.round(number).toLocaleString("en"));

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function make(tag, attributes = {}, ...children) {
  const isSvg = ["polygon", "line", "text"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.append(...children);
  return element;
}

/** Keeps the old children if they are equal, so that a click or a text selection isn't lost. @param {string} id @param {Node[]} nodes */
function setChildren(id, nodes) {
  const old = find(id).childNodes;
  if (old.length !== nodes.length || nodes.some((node, index) => !node.isEqualNode(old[index]))) {
    find(id).replaceChildren(...nodes);
  }
}

/** @param {string} id @param {string | null} text */
function setText(id, text) {
  find(id).hidden = !text;
  setChildren(id, [new Text(text ?? "")]);
}

/** @param {string} path */
async function request(path, method = "GET") {
  // The page's own address may hold credentials, which `fetch` refuses.
  const response = await fetch(new URL(path, location.origin + location.pathname), { method });
  const answer = response.headers.get("content-type")?.includes("json") ? await response.json() : null;
  if (!response.ok) throw new Error(answer?.message ?? response.statusText);
  return answer;
}

/** @param {() => Promise<unknown>} action */
async function perform(action) {
  try {
    await action();
    setText("notice", null);
    await showHeld();
  } catch (error) {
    setText("notice", String(error));
  }
}

/** Draws a stacked area chart. A series is a CSS class and a value for each time. @param {string} id @param {number[]} times @param {[string, number[]][]} series */
function plot(id, times, series) {
  const { width, height } = find(id).getBoundingClientRect();
  const left = 48;
  const top = 8;
  const bottom = height - 20;
  const now = times.at(-1) ?? 0;
  const span = Math.max(MIN_PLOT_SECONDS, now - (times[0] ?? now));
  const peak = Math.max(10, ...times.map((_, index) => series.reduce((sum, [, values]) => sum + values[index], 0)));
  const step = 10 ** Math.floor(Math.log10(peak));
  const highest = Math.ceil(peak / step) * step;
  const y = (/** @type {number} */ value) => bottom - (value / highest) * (bottom - top);
  const points = (/** @type {number[]} */ values) =>
    values.map((value, index) => `${width - ((now - times[index]) / span) * (width - left)},${y(value)}`);

  const parts = [0, highest / 2, highest].flatMap((value) => [
    make("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    make("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value.toLocaleString("en", { notation: "compact" })),
  ]);
  let floor = times.map(() => 0);
  for (const [name, values] of series) {
    const ceiling = floor.map((below, index) => below + values[index]);
    parts.push(make("polygon", { class: name, points: [...points(ceiling), ...points(floor).toReversed()].join(" ") }));
    floor = ceiling;
  }
  parts.push(make("text", { x: left, y: height - 4 }, `${Math.round(span)} s ago`));
  parts.push(make("text", { x: width, y: height - 4, "text-anchor": "end" }, "now"));
  find(id).replaceChildren(...parts);
}

/** @param {Pipeline} pipeline */
function show({ name, state, cause, hash, settings, tally, lag, held, oldest, buffer }) {
  const target = settings["contract.tables"] ?? settings["contract.hosts"] ?? settings["connector.class"];
  const contract = ["mode", "key", "version"].map((term) => `${term} ${settings[`contract.${term}`]}`);
  setText("name", name);
  setText("state", state);
  find("state").className = `badge ${state}`;
  setText("summary", [`${settings.topics ?? settings["topics.regex"] ?? "a file"} → ${target}`, ...contract].join("  ·  "));
  setText("cause", cause);
  setText("pause", state === "paused" ? "Resume" : "Pause");
  setText("applied", count(tally.applied));
  setText("skipped", count(tally.duplicate + tally.stale + tally.superseded + tally.ignored));
  setText("lag", count(lag));
  setText("held-count", count(held));
  setText("held-note", oldest ? `the oldest has been held for ${oldest}` : "none");
  setText("buffer", `${count(100 * buffer)}%`);
  setText("hash", hash.slice(0, 12));
  find("hash").title = hash;

  const all = samples.get(name) ?? [];
  const later = all.slice(1);
  const rates = (/** @type {string} */ outcome) =>
    later.map((sample, index) => Math.max(0, sample.tally[outcome] - all[index].tally[outcome]) / (sample.time - all[index].time));
  const times = later.map((sample) => sample.time);
  plot("throughput", times, OUTCOMES.map((outcome) => [outcome, rates(outcome)]));
  plot("lag-plot", times, [["superseded", later.map((sample) => sample.lag)]]);
}

async function showHeld() {
  const path = `page/pipelines/${current?.name}/held`;
  /** @type {Held[]} */
  const rows = await request(path);
  find("held-table").hidden = rows.length === 0;
  const line = (/** @type {Held} */ { row, reason, key, place: address, age, error, value, actions }) => {
    const buttons = actions.map((action) =>
      make("button", { type: "button", "data-action": action, "data-path": `${path}/${row}/${action}` }, ACTIONS[action][0]),
    );
    const cells = [
      [make("span", { class: `badge ${reason}` }, reason)],
      [make("code", {}, key ?? "–")],
      [make("p", {}, error), make("code", {}, value ?? "")],
      [make("span", { class: "quiet" }, address)],
      [age],
      buttons,
    ];
    return make("tr", { "data-row": row }, ...cells.map((children) => make("td", {}, ...children)));
  };
  // Only the cells that have changed are replaced, since ages change every second.
  const lines = rows.map(line);
  const old = [...find("held").children];
  if (lines.length !== old.length || lines.some((row, index) => row.dataset.row !== old[index].getAttribute("data-row"))) {
    find("held").replaceChildren(...lines);
    return;
  }
  lines.forEach((row, index) =>
    [...row.children].forEach((cell, column) => {
      if (!cell.isEqualNode(old[index].children[column])) old[index].children[column].replaceWith(cell);
    }),
  );
}

async function refresh() {
  try {
    /** @type {Pipeline[]} */
    const pipelines = await request("page/pipelines");
    const time = performance.now() / 1000;
    for (const { name, tally, lag } of pipelines) {
      const recent = (samples.get(name) ?? []).filter((sample) => sample.time > time - MAX_PLOT_SECONDS);
      samples.set(name, [...recent, { time, tally, lag: lag ?? 0 }]);
    }
    current = pipelines.find(({ name }) => `#${name}` === location.hash) ?? pipelines[0];
    const link = (/** @type {Pipeline} */ { name, state }) =>
      make("a", { href: `#${name}`, class: state, title: state, "aria-current": String(name === current?.name) }, name);
    setChildren("pipelines", pipelines.map(link));
    show(current);
    await showHeld();
    if (isUnreachable) setText("notice", null);
    isUnreachable = false;
  } catch (error) {
    isUnreachable = true;
    setText("notice", `This page may be out of date. ${error}`);
  }
  setTimeout(refresh, INTERVAL_MS);
}

find("legend").append(...OUTCOMES.map((outcome) => make("span", { class: outcome }, outcome)));
addEventListener("hashchange", () => setChildren("explanation", []));
find("pause").addEventListener("click", () =>
  perform(() => request(`connectors/${current?.name}/${current?.state === "paused" ? "resume" : "pause"}`, "PUT")),
);
find("restart").addEventListener("click", () => perform(() => request(`connectors/${current?.name}/restart`, "POST")));
find("held").addEventListener("click", ({ target }) => {
  const { action, path } = /** @type {HTMLElement} */ (target).dataset;
  const question = action && ACTIONS[action][1];
  if (path && (!question || confirm(question))) perform(() => request(path, "POST"));
});
find("look-up").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = /** @type {HTMLInputElement} */ (find("key")).value;
  perform(async () => {
    /** @type {{ sentences: string[] }} */
    const { sentences } = await request(`page/pipelines/${current?.name}/explain?${new URLSearchParams({ key })}`);
    setChildren("explanation", sentences.map((sentence) => make("p", {}, sentence)));
  });
});
refresh();
