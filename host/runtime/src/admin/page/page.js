// Everything from the server reaches the page as a text node, and never as markup.

/**
 * @typedef {{ name: string, state: string, cause: string | null, hash: string, settings: Record<string, string>,
 *   tally: Record<string, number>, lag: number | null, held: number | null, oldest: string | null, buffer: number }} Pipeline
 * @typedef {{ row: number, reason: string, key: string | null, place: string, age: string, error: string,
 *   value: string | null, actions: string[] }} Held
 * @typedef {{ time: number, tally: Record<string, number>, lag: number }} Sample
 */

const OUTCOMES = ["applied", "superseded", "duplicate", "stale", "ignored", "held"];
const INTERVAL_MS = 1000;

/** A plot spans what has been seen, within these seconds. */
const [SHORTEST, LONGEST] = [20, 300];

/** Each action's label, and the question that comes before one that can't be undone. @type {Record<string, string[]>} */
const ACTIONS = {
  retry: ["Retry"],
  force: ["Apply anyway", "Apply this record out of order?"],
  gap: ["Skip the gap", "Go on without the missing versions? They are dropped if they arrive later."],
  skip: ["Skip", "Drop this record for good?"],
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
  const isDrawn = ["polygon", "line", "text"].includes(tag);
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.append(...children);
  return element;
}

/** Leaves what is there if it is the same, so that a click or a selection isn't lost. @param {string} id @param {Node[]} nodes */
function fill(id, nodes) {
  const old = find(id).childNodes;
  if (old.length !== nodes.length || nodes.some((node, place) => !node.isEqualNode(old[place]))) {
    find(id).replaceChildren(...nodes);
  }
}

/** @param {string} id @param {string | null} text */
function say(id, text) {
  find(id).hidden = !text;
  fill(id, [new Text(text ?? "")]);
}

/** @param {string} path */
async function ask(path, method = "GET") {
  // The page's own address may hold credentials, which `fetch` refuses.
  const response = await fetch(new URL(path, location.origin + location.pathname), { method });
  const answer = response.headers.get("content-type")?.includes("json") ? await response.json() : null;
  if (!response.ok) throw new Error(answer?.message ?? response.statusText);
  return answer;
}

/** @param {() => Promise<unknown>} action */
async function act(action) {
  try {
    await action();
    say("notice", null);
    await showHeld();
  } catch (error) {
    say("notice", String(error));
  }
}

/** Stacks the series, each a class and a value for each time. @param {string} id @param {number[]} times @param {[string, number[]][]} series */
function plot(id, times, series) {
  const { width, height } = find(id).getBoundingClientRect();
  const [left, top, bottom] = [48, 8, height - 20];
  const now = times.at(-1) ?? 0;
  const span = Math.max(SHORTEST, now - (times[0] ?? now));
  const peak = Math.max(10, ...times.map((_, place) => series.reduce((sum, [, values]) => sum + values[place], 0)));
  const step = 10 ** Math.floor(Math.log10(peak));
  const highest = Math.ceil(peak / step) * step;
  const y = (/** @type {number} */ value) => bottom - (value / highest) * (bottom - top);
  const points = (/** @type {number[]} */ values) =>
    values.map((value, place) => `${width - ((now - times[place]) / span) * (width - left)},${y(value)}`);

  const parts = [0, highest / 2, highest].flatMap((value) => [
    make("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    make("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value.toLocaleString("en", { notation: "compact" })),
  ]);
  let floor = times.map(() => 0);
  for (const [name, values] of series) {
    const ceiling = floor.map((below, place) => below + values[place]);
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
  say("name", name);
  say("state", state);
  find("state").className = `badge ${state}`;
  say("summary", [`${settings.topics ?? settings["topics.regex"] ?? "a file"} → ${target}`, ...contract].join("  ·  "));
  say("cause", cause);
  say("pause", state === "paused" ? "Resume" : "Pause");
  say("applied", count(tally.applied));
  say("skipped", count(tally.duplicate + tally.stale + tally.superseded + tally.ignored));
  say("lag", count(lag));
  say("held-count", count(held));
  say("held-note", oldest ? `the oldest for ${oldest}` : "none");
  say("buffer", `${count(100 * buffer)}%`);
  say("hash", hash.slice(0, 12));
  find("hash").title = hash;

  const all = samples.get(name) ?? [];
  const later = all.slice(1);
  const rates = (/** @type {string} */ outcome) =>
    later.map((sample, place) => Math.max(0, sample.tally[outcome] - all[place].tally[outcome]) / (sample.time - all[place].time));
  const times = later.map((sample) => sample.time);
  plot("throughput", times, OUTCOMES.map((outcome) => [outcome, rates(outcome)]));
  plot("lag-plot", times, [["superseded", later.map((sample) => sample.lag)]]);
}

async function showHeld() {
  const path = `page/pipelines/${current?.name}/held`;
  /** @type {Held[]} */
  const rows = await ask(path);
  find("held-table").hidden = rows.length === 0;
  const line = (/** @type {Held} */ { row, reason, key, place, age, error, value, actions }) => {
    const buttons = actions.map((action) =>
      make("button", { type: "button", "data-action": action, "data-path": `${path}/${row}/${action}` }, ACTIONS[action][0]),
    );
    const cells = [
      [make("span", { class: `badge ${reason}` }, reason)],
      [make("code", {}, key ?? "–")],
      [make("p", {}, error), make("code", {}, value ?? "")],
      [make("span", { class: "quiet" }, place)],
      [age],
      buttons,
    ];
    return make("tr", { "data-row": row }, ...cells.map((children) => make("td", {}, ...children)));
  };
  // Only the cells that have changed are replaced, since ages change every second.
  const [lines, old] = [rows.map(line), [...find("held").children]];
  if (lines.length !== old.length || lines.some((row, place) => row.dataset.row !== old[place].getAttribute("data-row"))) {
    find("held").replaceChildren(...lines);
    return;
  }
  lines.forEach((row, place) =>
    [...row.children].forEach((cell, column) => {
      if (!cell.isEqualNode(old[place].children[column])) old[place].children[column].replaceWith(cell);
    }),
  );
}

async function refresh() {
  try {
    /** @type {Pipeline[]} */
    const pipelines = await ask("page/pipelines");
    const time = performance.now() / 1000;
    for (const { name, tally, lag } of pipelines) {
      const recent = (samples.get(name) ?? []).filter((sample) => sample.time > time - LONGEST);
      samples.set(name, [...recent, { time, tally, lag: lag ?? 0 }]);
    }
    current = pipelines.find(({ name }) => `#${name}` === location.hash) ?? pipelines[0];
    const link = (/** @type {Pipeline} */ { name, state }) =>
      make("a", { href: `#${name}`, class: state, title: state, "aria-current": String(name === current?.name) }, name);
    fill("pipelines", pipelines.map(link));
    show(current);
    await showHeld();
    if (isUnreachable) say("notice", null);
    isUnreachable = false;
  } catch (error) {
    isUnreachable = true;
    say("notice", `What is shown may be out of date. ${error}`);
  }
  setTimeout(refresh, INTERVAL_MS);
}

find("legend").append(...OUTCOMES.map((outcome) => make("span", { class: outcome }, outcome)));
addEventListener("hashchange", () => fill("explanation", []));
find("pause").addEventListener("click", () =>
  act(() => ask(`connectors/${current?.name}/${current?.state === "paused" ? "resume" : "pause"}`, "PUT")),
);
find("restart").addEventListener("click", () => act(() => ask(`connectors/${current?.name}/restart`, "POST")));
find("held").addEventListener("click", ({ target }) => {
  const { action, path } = /** @type {HTMLElement} */ (target).dataset;
  const question = action && ACTIONS[action][1];
  if (path && (!question || confirm(question))) act(() => ask(path, "POST"));
});
find("look-up").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = /** @type {HTMLInputElement} */ (find("key")).value;
  act(async () => {
    /** @type {{ sentences: string[] }} */
    const { sentences } = await ask(`page/pipelines/${current?.name}/explain?${new URLSearchParams({ key })}`);
    fill("explanation", sentences.map((sentence) => make("p", {}, sentence)));
  });
});
refresh();
