// Requests to the admin server, and polling.

/** The server gives up on a request after 20 s, so only a server that is stuck takes longer. */
const TIMEOUT_MS = 25_000;

/** A slow poll is repeated less often, so that an open page adds little load to the store. */
const REST_PER_WORK = 4;
const MAX_REST_MS = 30_000;

/**
 * @param {string} path
 * @param {{ method?: string, signal?: AbortSignal, timeout?: number }} options
 * @returns {Promise<{ body: any, headers: Headers }>}
 */
export async function request(path, { method = "GET", signal, timeout = TIMEOUT_MS } = {}) {
  // The page's own address may hold credentials, which `fetch` refuses.
  const url = new URL(path, location.origin + location.pathname);
  const signals = [AbortSignal.timeout(timeout), ...(signal ? [signal] : [])];
  let response;
  let body;
  try {
    response = await fetch(url, { method, signal: AbortSignal.any(signals) });
    body = response.headers.get("content-type")?.includes("json") ? await response.json() : null;
  } catch (cause) {
    throw new Error(`keylane did not answer${method === "GET" ? "" : ", and may still carry out the request"}`, { cause });
  }
  signal?.throwIfAborted();
  if (!response.ok) throw new Error(body?.message ?? response.statusText);
  return { body, headers: response.headers };
}

/** The path of one of a pipeline's routes. @param {string} name @param {string} route @param {Record<string, string>} parameters */
export const pathOf = (name, route, parameters = {}) =>
  `page/pipelines/${encodeURIComponent(name)}/${route}?${new URLSearchParams(parameters)}`;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Runs `task` again and again, until `signal` is aborted.
 * @param {number} interval @param {AbortSignal} signal @param {() => Promise<void>} task @param {(message: string) => void} onError
 */
export async function poll(interval, signal, task, onError) {
  while (!signal.aborted) {
    const started = performance.now();
    let rest = interval;
    try {
      await task();
      rest = Math.min(MAX_REST_MS, Math.max(interval, REST_PER_WORK * (performance.now() - started)));
    } catch (error) {
      if (!signal.aborted) onError(messageOf(error));
    }
    await sleep(rest);
  }
}
