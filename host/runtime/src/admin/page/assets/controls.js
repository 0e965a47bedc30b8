// The buttons that pause, resume and restart the selected pipeline.

import { messageOf, request, sleep } from "./api.js";
import { enable, find, onClick, report, setText } from "./dom.js";
import { fetchPipelines, instance, selected } from "./pipelines.js";

/** @import { Pipeline } from "./pipelines.js" */

const RESTART_WAIT_MS = 60_000;

/** @param {Pipeline} pipeline */
export function showControls({ paused_here: here, paused_everywhere: everywhere }) {
  setText(find("pause"), everywhere ? "Resume all" : here ? "Resume" : "Pause here");
  enable(find("pause"), !instance.error);
  enable(find("pause-all"), !instance.error && !everywhere);
  enable(find("restart"), !instance.error);
}

/** @param {string} name @param {string} route */
const send = (name, route, method = "PUT") => request(`connectors/${encodeURIComponent(name)}/${route}`, { method });

/** @param {Pipeline} pipeline */
async function pauseOrResume({ name, paused_here: here, paused_everywhere: everywhere }) {
  await send(name, here || everywhere ? "resume" : "pause");
  if (everywhere) return `Resumed ${name} on all instances.`;
  return here ? `Resumed ${name}.` : `Paused ${name} on this instance. Other instances keep running.`;
}

/** @param {Pipeline} pipeline */
async function pauseEverywhere({ name }) {
  report("working", `Pausing ${name} on all instances…`);
  /** @type {{ key: string }[]} */
  const calls = (await send(name, "stop")).body?.unfinished_calls ?? [];
  const keys = calls.map(({ key }) => key).join(", ");
  return `Paused ${name} on all instances.${keys && ` Calls for these keys were not seen to end: ${keys}`}`;
}

/** Waits for the next run, to say how the restart went. @param {Pipeline} pipeline */
async function restart({ name }) {
  const look = async () => (await fetchPipelines()).find((pipeline) => pipeline.name === name);
  report("working", `Restarting ${name}…`);
  const before = await look();
  await send(name, "restart", "POST");
  for (const started = performance.now(); performance.now() - started < RESTART_WAIT_MS; await sleep(300)) {
    const now = await look();
    if (!now || now.runs === before?.runs || now.state === "starting") continue;
    if (now.state === "failed") throw new Error(`it was restarted, and has failed: ${now.cause}`);
    if (now.refused_reload) throw new Error(`it was restarted with its old settings, since the new ones were refused: ${now.refused_reload}`);
    return `Restarted ${name}. It is ${now.state}${now.cause ? `: ${now.cause}` : "."}`;
  }
  throw new Error("the restart was requested, but has not finished after a minute");
}

/** @param {string} id @param {(pipeline: Pipeline) => Promise<string>} action */
function connect(id, action) {
  onClick(find(id), async () => {
    const pipeline = selected();
    if (!pipeline) return;
    try {
      report("done", await action(pipeline));
    } catch (error) {
      report("error", `${pipeline.name}: ${messageOf(error)}`);
    }
  });
}

connect("pause", pauseOrResume);
connect("pause-all", pauseEverywhere);
connect("restart", restart);
