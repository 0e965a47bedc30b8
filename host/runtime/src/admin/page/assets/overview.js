// The top of the page: the pipelines, and the selected pipeline's state, notices, figures and charts.

import { count, find, make, onClick, records, setChildren, setText } from "./dom.js";
import { instance, selected } from "./pipelines.js";
import { plot } from "./plot.js";

/** @import { Pipeline } from "./pipelines.js" */

const OUTCOMES = ["applied", "superseded", "duplicate", "stale", "ignored", "held"];

/** The last state that was heard says nothing about a process that has stopped answering. @param {Pipeline} pipeline */
const stateOf = (pipeline) => (instance.error ? "unreachable" : pipeline.state);

export function showOverview() {
  const pipeline = selected();
  document.body.classList.toggle("out-of-date", instance.error !== null);
  showNotices(noticesOf(pipeline));
  if (!pipeline) return;
  showLinks(pipeline);
  showFigures(pipeline);
  showPlots(pipeline);
}

/** The links are updated in place, because one of them may have the focus. @param {Pipeline} current */
function showLinks(current) {
  const nav = find("pipelines");
  instance.pipelines.forEach((pipeline, index) => {
    const link = nav.children[index] ?? nav.appendChild(make("a", {}, make("span"), make("span", { class: "unseen" })));
    link.setAttribute("href", `#${pipeline.name}`);
    link.setAttribute("class", stateOf(pipeline));
    link.setAttribute("title", stateOf(pipeline));
    link.setAttribute("aria-current", String(pipeline === current));
    setText(link.children[0], pipeline.name);
    setText(link.children[1], `, ${stateOf(pipeline)}`);
  });
  [...nav.children].slice(instance.pipelines.length).forEach((link) => link.remove());
}

/** Each is a CSS class, a heading and a text. The most urgent is first. @param {Pipeline | undefined} pipeline @returns {string[][]} */
function noticesOf(pipeline) {
  if (instance.error || !pipeline) {
    const since = instance.answeredAt ? ` This page is out of date since ${instance.answeredAt.toLocaleTimeString()}.` : "";
    return [["error", "The state is unknown.", `${instance.error}.${since}`]];
  }
  const { state, cause, held, oldest, refused_reload: refusal } = pipeline;
  const notices = [];
  if (cause) notices.push([state, state === "failed" ? "Failed:" : "Waiting:", cause]);
  if (refusal) notices.push(["error", "The last reload was refused, and changed nothing:", refusal]);
  if (pipeline.paused_everywhere) {
    notices.push(["paused", "Paused on all instances,", "also after a restart. A retry is carried out after you resume."]);
  } else if (pipeline.paused_here) {
    notices.push(["paused", "Paused on this instance only.", "Other instances keep applying their partitions."]);
  }
  notices.push(...pipeline.deferred.map((sentence) => ["waiting", "Not in effect:", sentence]));
  if (notices.length > 0) return notices;
  const heading = `${state[0].toUpperCase()}${state.slice(1)}.`;
  if (held) return [["waiting", heading, `${records(held)} ${held === 1 ? "is" : "are"} held, the oldest for ${oldest}.`]];
  return [[state, heading, held === 0 ? "Nothing is held." : ""]];
}

/** @param {string[][]} notices */
function showNotices(notices) {
  const box = find("notices");
  find("status").className = `status ${notices[0][0]}`;
  setChildren(box, notices.map(([, heading, text]) => make("p", {}, make("strong", {}, heading), ` ${text}`)));
  const hasMore = box.classList.contains("expanded") || notices.length > 1 || box.scrollHeight > box.clientHeight;
  find("expand").classList.toggle("absent", !hasMore && document.activeElement !== find("expand"));
}

/** @param {Pipeline} pipeline */
function showFigures(pipeline) {
  const { name, hash, settings, tally, lag, held, oldest, buffer } = pipeline;
  const target = settings["contract.tables"] ?? settings["contract.hosts"] ?? settings["connector.class"];
  const contract = ["mode", "key", "version"].map((term) => `${term} ${settings[`contract.${term}`]}`);
  const texts = {
    name,
    state: stateOf(pipeline),
    summary: [`${settings.topics ?? settings["topics.regex"] ?? "a file"} → ${target}`, ...contract].join(" · "),
    applied: count(tally.applied),
    skipped: count(tally.duplicate + tally.stale + tally.superseded + tally.ignored),
    lag: count(lag),
    "held-count": count(held),
    "held-note": oldest ? `the oldest for ${oldest}` : "",
    buffer: `${count(100 * buffer)}%`,
    hash: hash.slice(0, 12),
  };
  Object.entries(texts).forEach(([id, text]) => setText(find(id), text));
  find("state").className = `badge ${texts.state}`;
  find("summary").title = texts.summary;
  find("hash").title = hash;
}

/** @param {Pipeline} pipeline */
function showPlots({ name }) {
  const all = instance.samples.get(name) ?? [];
  const later = all.slice(1);
  const rates = (/** @type {string} */ outcome) =>
    later.map((sample, index) => Math.max(0, sample.tally[outcome] - all[index].tally[outcome]) / (sample.time - all[index].time));
  const times = later.map((sample) => sample.time);
  plot(find("throughput"), times, OUTCOMES.map((outcome) => [outcome, rates(outcome)]));
  plot(find("lag-plot"), times, [["superseded", later.map((sample) => sample.lag)]]);
}

find("legend").append(...OUTCOMES.map((outcome) => make("span", { class: outcome }, outcome)));
onClick(find("expand"), () => {
  const isExpanded = find("notices").classList.toggle("expanded");
  find("expand").setAttribute("aria-expanded", String(isExpanded));
  setText(find("expand"), isExpanded ? "Less" : "More");
});
