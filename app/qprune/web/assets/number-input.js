// A field for a number. The browser's own changes under the mouse wheel, and reads "0,5" as 5.

import { el } from "./dom.js";

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
// A thousand to some, and one to others.
const AMBIGUOUS = /^[-+]?[1-9]\d{0,2},\d{3}$/;

/** What the field holds, or NaN. The decimal mark is a point or a comma. */
export function numberIn({ value }) {
  const text = value.trim();
  return NUMBER.test(text) && !AMBIGUOUS.test(text) ? Number(text.replace(",", ".")) : NaN;
}

/** Its `validationMessage` says what is wrong with it. The other attributes are the element's. */
export function numberInput({ min = 0, max = Number.MAX_SAFE_INTEGER, whole, ...attributes }) {
  const input = el("input", { inputmode: "decimal", autocomplete: "off", ...attributes });

  function fault() {
    const number = numberIn(input);
    if (Number.isNaN(number)) return "Give a number such as 0.5 or 1200, with no thousands mark.";
    if (number < min) return `Give ${min} or more.`;
    if (number > max) return `Give ${max} or less.`;
    return whole && !Number.isInteger(number) ? "Give a whole number." : "";
  }

  const check = () => input.setCustomValidity(input.value && fault());
  input.addEventListener("input", check);
  check();
  return input;
}

/** A form's filled fields, with the numbers as numbers. Throws if one is not valid. */
export function filled(container) {
  const controls = [...container.querySelectorAll("[name]")].filter(({ value }) => value !== "");
  const wrong = controls.find(({ validity }) => !validity.valid);
  if (wrong) throw new Error(`\`${wrong.name}\`: ${wrong.validationMessage}`);
  const read = (control) => (control.inputMode === "decimal" ? numberIn(control) : control.value);
  return Object.fromEntries(controls.map((control) => [control.name, read(control)]));
}
