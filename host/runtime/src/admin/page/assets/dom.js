// Makes and updates elements, and reports the result of an action.

const TOAST_MS = 12_000;

/** @param {string} id */
export const find = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {number | null} number */
export const count = (number) => (number === null ? "–" : Math.round(number).toLocaleString("en"));

/** @param {number} number */
export const records = (number) => `${count(number)} record${number === 1 ? "" : "s"}`;

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
export function make(tag, attributes = {}, ...children) {
  const isSvg = ["polygon", "line", "text"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.append(...children);
  return element;
}

/** Leaves equal text alone, so that a text selection isn't lost. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Leaves equal children alone. @param {Element} element @param {Node[]} nodes */
export function setChildren(element, nodes) {
  const old = element.childNodes;
  if (old.length !== nodes.length || nodes.some((node, index) => !node.isEqualNode(old[index]))) {
    element.replaceChildren(...nodes);
  }
}

/** A button with the attribute `disabled` would lose the keyboard's focus. @param {Element} button @param {boolean} isEnabled */
export const enable = (button, isEnabled) => button.setAttribute("aria-disabled", String(!isEnabled));

/** Ignores a click while the button is disabled, or is still busy with the last click. @param {Element} button @param {() => unknown} action */
export function onClick(button, action) {
  let isBusy = false;
  button.addEventListener("click", async () => {
    if (isBusy || button.getAttribute("aria-disabled") === "true") return;
    isBusy = true;
    try {
      await action();
    } finally {
      isBusy = false;
    }
  });
}

/** The buttons in a group that name an action. @param {string} id @returns {[string, HTMLElement][]} */
export const actionButtons = (id) =>
  [...find(id).querySelectorAll("button")].flatMap((button) => (button.dataset.action ? [[button.dataset.action, button]] : []));

let toastTimer = 0;

/** Shows a result at the bottom of the window, wherever the page is scrolled to. @param {"working" | "done" | "error"} kind @param {string} text */
export function report(kind, text) {
  clearTimeout(toastTimer);
  find("toast").className = text ? `toast shown ${kind}` : "toast";
  find("dismiss").hidden = kind !== "error";
  setText(find("result"), text);
  if (kind === "done" && text) toastTimer = setTimeout(dismiss, TOAST_MS);
}

export const dismiss = () => report("done", "");

onClick(find("dismiss"), dismiss);
addEventListener("keydown", ({ key }) => key === "Escape" && dismiss());
