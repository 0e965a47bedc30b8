// Draws a stacked area chart.

import { make } from "./dom.js";

const MIN_SECONDS = 20;

/** A series is a CSS class, and a value for each time. @param {Element} svg @param {number[]} times @param {[string, number[]][]} series */
export function plot(svg, times, series) {
  const { width, height } = svg.getBoundingClientRect();
  const left = 40;
  const top = 8;
  const bottom = height - 20;
  const now = times.at(-1) ?? 0;
  const span = Math.max(MIN_SECONDS, now - (times[0] ?? now));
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
  svg.replaceChildren(...parts);
}
