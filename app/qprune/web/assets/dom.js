// Builds the pages' elements. A string always becomes a text node, never markup.

import { inPageWords } from "./words.js";

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("p.muted", {onclick}, "text", child)`. The attributes are optional. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...present(children));
  return node;
}

/** A message of the server's in the page's words. The names of controls are bold. */
export const prose = (text) =>
  inPageWords(text).map((part) => {
    if (part.control) return el("strong", part.control);
    return part.code ? el("code", part.code) : part;
  });

export const failure = (message) => el("p.notice.error", { role: "alert" }, prose(message));

export const badge = (status) => el(`span.badge.${status}`, status);

export const field = (label, control) => el("label.field", label, control);

export const option = (value, text = value) => el("option", { value }, text);

export const card = (title, ...children) =>
  el("section.card.stack", { "aria-label": title }, el("h2", title), children);

export const figure = (label, value, remark) =>
  el("div", el("dt", label), el("dd.value", value), remark && el("dd.muted", remark));

/** Each column is `[heading, cell of an item, class]`; a false one is left out. */
export function table(label, columns, items) {
  const shown = columns.filter(Boolean);
  const heads = shown.map(([head, , kind = ""]) => el("th", { scope: "col", class: kind }, head));
  const row = (item) =>
    el("tr", shown.map(([, cell, kind = ""]) => el("td", { class: kind }, cell(item))));
  const head = el("thead", el("tr", heads));
  const whole = el("table", { "aria-label": label }, head, el("tbody", items.map(row)));
  return el("div.scroll", { tabindex: 0 }, whole);
}

export function records(label, columns, items) {
  const node = table(label, columns, items);
  node.classList.add("tall", "records");
  return node;
}

/** Asks in a dialog, and resolves to whether the user pressed the button named `action`. */
export function confirm(question, explanation, action) {
  const cancel = el("button", { autofocus: true }, "Cancel");
  const buttons = [cancel, el("button.danger", { value: "yes" }, action)];
  for (const button of buttons) button.onclick = () => dialog.close(button.value);
  const parts = [el("h2", question), el("p", explanation), el("div.row", buttons)];
  const dialog = el("dialog.confirm", { "aria-label": question }, el("div.stack", parts));
  // Inside `main`, so that it goes when the page is left.
  document.querySelector("main").append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

let pressed = null;
addEventListener("mousedown", ({ button, target }) => {
  // A list of choices or a context menu would swallow the release.
  if (button !== 0 || !target.closest?.("button")) return;
  pressed = new Promise((resolve) => {
    addEventListener("mouseup", () => setTimeout(resolve), { once: true });
  });
});

/** Resolves once no button is being clicked. One that moved meanwhile would lose its click. */
export const clickEnded = () => pressed;
