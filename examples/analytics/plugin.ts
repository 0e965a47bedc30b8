// Forwards each user's actions to an analytics service in order, without their personal details.

import { type Config, each, http, type Plugin, Problem, type Record, Reject } from "keylane";

const PERSONAL = new Set(["email", "ip", "phone"]);

interface Action {
  name?: string;
  properties?: { [name: string]: unknown };
}

export default function analytics({ url }: Config): Plugin {
  const server = typeof url === "string" && /^https?:\/\/([^/]+)/.exec(url)?.[1];
  if (!server) throw new Problem("`url` must start with http:// or https://", "url");

  return {
    contract: { key: ["value.user"], version: ["value.seq"], mode: "sequence", hosts: [server], maxBatch: 1000 },

    write(batch) {
      const events: object[] = [];
      const failures = each(batch, (record) => events.push(event(record)));
      if (events.length > 0) {
        const headers = { "Content-Type": "application/json" };
        http.check(http.send("POST", url, { headers, body: JSON.stringify({ batch: events }) }));
      }
      return failures;
    },
  };
}

// The service drops an event whose `messageId` it has seen, so a repeated call counts once.
function event(record: Record): object {
  const { name, properties } = record.json<Action>();
  if (!name) throw new Reject("the action has no name");
  const kept = Object.entries(properties ?? {}).filter(([property]) => !PERSONAL.has(property));
  const [userId] = record.key;
  return { type: "track", messageId: record.token, userId, event: name, properties: Object.fromEntries(kept) };
}
