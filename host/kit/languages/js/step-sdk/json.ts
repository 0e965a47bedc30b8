// JSON whose numbers keep every digit.

/** An exact number, such as `-19.90`. Arithmetic on it uses the nearest `number`. */
export class Decimal {
  constructor(readonly text: string) {
    if (!/^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/.test(text)) throw new TypeError(`${text} is not a JSON number`);
  }

  toString(): string {
    return this.text;
  }

  valueOf(): number {
    return Number(this.text);
  }
}

/** A string, a bracket, or a number or a word. Commas and colons say nothing more in valid JSON. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]|[^\s,:{}[\]"]+/g;

/** `text` comes from the host, so it is valid. */
export function parse(text: string): unknown {
  const tokens = text.match(TOKEN) ?? [];
  let next = 0;

  function until<T>(end: string, item: () => T): T[] {
    const items: T[] = [];
    while (tokens[next] !== end) items.push(item());
    next++;
    return items;
  }

  function value(): unknown {
    const token = tokens[next++];
    if (token === "{") return Object.fromEntries(until("}", () => [value(), value()]));
    if (token === "[") return until("]", value);
    if (/^["tfn]/.test(token)) return JSON.parse(token);
    if (!/^-?\d+$/.test(token)) return new Decimal(token);
    return Number.isSafeInteger(Number(token)) ? Number(token) : BigInt(token);
  }

  return value();
}

export function stringify(value: unknown): string {
  if (value instanceof Decimal || typeof value === "bigint") return value.toString();
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`JSON has no ${value}`);
  if (typeof value !== "object" || value === null || value instanceof Date) return JSON.stringify(value) ?? "null";
  if (Array.isArray(value)) return `[${Array.from(value, stringify).join(",")}]`;
  // These would silently become an empty object, or an object of their indexes.
  if (value instanceof Promise) throw new TypeError("a step can't be async");
  if (Symbol.iterator in value) throw new TypeError(`JSON has no ${value.constructor.name}`);
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${fields.map(([name, field]) => `${JSON.stringify(name)}:${stringify(field)}`).join(",")}}`;
}
