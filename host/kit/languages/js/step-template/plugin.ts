// Drops test orders, puts each order's email address in lower case, and adds a region.
// As plugin.js, without the types, it works too.

import { type Config, DROP, Problem, Reject, type Step } from "keylane";

interface Order {
  email?: unknown;
  test?: unknown;
}

export default function tidy({ region }: Config): Step {
  if (typeof region !== "string") throw new Problem("`region` is missing, or is not text", "region");

  // The result must depend only on the record and the settings. An exception holds the record.
  return (record) => {
    const order = record.json<Order>();
    if (order.test === true) return DROP;
    if (order.email !== undefined && order.email !== null) {
      if (typeof order.email !== "string") throw new Reject("`email` must be text");
      order.email = order.email.toLowerCase();
    }
    return { ...order, region };
  };
}
