// Small helpers for the page. Users' text only ever enters it as text nodes, through `element`.

export const byId = (id) => document.getElementById(id);

/** Properties with a dash in their name, and `role`, are attributes. Empty children are skipped. */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name === "style") for (const pair of Object.entries(value)) made.style.setProperty(...pair);
    else if (name.includes("-") || name === "role") made.setAttribute(name, value);
    else made[name] = value;
  }
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

/** Replace a container's content. Focus stays on the control with the same `data-key`. */
export function fill(container, ...children) {
  const key = container.contains(document.activeElement) && document.activeElement.dataset.key;
  container.replaceChildren(...children.flat().filter(Boolean));
  if (key)
    container.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export const swatch = (colour) =>
  element("i", { className: "swatch", style: { "--colour": colour } });
export const whole = (number) => Math.round(number).toLocaleString("en");
export const brief = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });
export const percent = (share) =>
  share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

let toastTimer;

export function toast(message, isError = false) {
  Object.assign(byId("toast"), {
    textContent: message,
    hidden: false,
    className: isError ? "error" : "",
  });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), isError ? 12000 : 5000);
}

export function download(name, blob) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
