// The state of this instance's pipelines, which is asked for every second.

import { messageOf, request, sleep } from "./api.js";

/**
 * @typedef {{ name: string, state: string, cause: string | null, runs: number, paused_here: boolean,
 *   paused_everywhere: boolean, refused_reload: string | null, deferred: string[], hash: string,
 *   settings: Record<string, string>, tally: Record<string, number>, lag: number | null, held: number | null,
 *   oldest: string | null, buffer: number }} Pipeline
 * @typedef {{ time: number, tally: Record<string, number>, lag: number }} Sample
 */

const INTERVAL_MS = 1000;
const KEPT_SECONDS = 300;

/** The server answers from memory, so a longer wait means that the process is frozen or can't be reached. */
const TIMEOUT_MS = 4000;

export const instance = {
  /** @type {Pipeline[]} */
  pipelines: [],
  /** @type {Map<string, Sample[]>} */
  samples: new Map(),
  /** @type {Date | null} */
  answeredAt: null,
  /** Why the last request failed, if it did. @type {string | null} */
  error: null,
};

/** The pipeline in the address. An action asks at the moment of the click. @returns {Pipeline | undefined} */
export const selected = () => instance.pipelines.find(({ name }) => `#${name}` === location.hash) ?? instance.pipelines[0];

/** @returns {Promise<Pipeline[]>} */
export const fetchPipelines = async () => (await request("page/pipelines", { timeout: TIMEOUT_MS })).body;

/** @param {() => void} onChange */
export async function watchPipelines(onChange) {
  for (;;) {
    try {
      instance.pipelines = await fetchPipelines();
      instance.answeredAt = new Date();
      instance.error = null;
      const time = performance.now() / 1000;
      for (const { name, tally, lag } of instance.pipelines) {
        const recent = (instance.samples.get(name) ?? []).filter((sample) => sample.time > time - KEPT_SECONDS);
        instance.samples.set(name, [...recent, { time, tally, lag: lag ?? 0 }]);
      }
    } catch (error) {
      instance.error = messageOf(error);
    }
    onChange();
    await sleep(INTERVAL_MS);
  }
}
