// A drop zone with the list of its files and folders, to add to, replace in and remove from.

import { el, failure, fill } from "./dom.js";
import { amount, counted } from "./format.js";
import { chosen, dropped } from "./sources.js";

const UNITS = ["bytes", "kB", "MB", "GB"];

/** Without `many`, it holds one file. `changed` is called whenever the list changes. */
export function fileList({ title, hint, many, changed }) {
  const onchange = ({ target }) => add(chosen(target));
  const input = el("input", { type: "file", multiple: many, "aria-label": title, onchange });
  const zone = el("div.drop", el("strong", title), el("span.muted", hint), input);
  const list = el("ul.files", { "aria-label": `Files of the ${title.toLowerCase()}` });
  const problem = el("div.stack");
  const folder = many && picker("Choose a folder", "Choose a folder", true, add);
  let rows = [];

  for (const type of ["dragenter", "dragover", "dragleave", "drop"]) {
    zone.addEventListener(type, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", ["dragenter", "dragover"].includes(type));
      if (type === "drop") add(dropped(event.dataTransfer));
    });
  }

  /** A source takes the place of `old`, or of one with its name. */
  function add(sources, old) {
    if (!sources.length) return;
    if (!many && (sources.length > 1 || sources[0].isFolder)) {
      fill(problem, failure(`The ${title.toLowerCase()} must be a single file.`));
      return;
    }
    const earlier = new Set(rows);
    for (const source of sources) {
      const gone = [...earlier].filter((row) => !many || row === old || row.name === source.name);
      const fresh = newRow(source, gone.length > 0);
      if (gone.length) rows[rows.indexOf(gone[0])] = fresh;
      else rows.push(fresh);
      rows = rows.filter((row) => !gone.includes(row));
      for (const row of gone) earlier.delete(row);
    }
    update();
  }

  function newRow(source, isReplacement) {
    const { name, isFolder } = source;
    const size = el("span.muted");
    const replace = picker("Replace", `Replace ${name}`, isFolder, (sources) => add(sources, row));
    const remove = el("button.small", { "aria-label": `Remove ${name}`, onclick: drop }, "Remove");
    const text = el("div", el("span.file-name", name, isFolder && "/"), " ", size);
    const row = { name, open, node: el("li", text, replace, remove) };

    async function open() {
      const files = await source.open();
      const total = bytes(files.reduce((sum, { file }) => sum + file.size, 0));
      const facts = [isFolder && counted(files.length, "file"), total, isReplacement && "replaced"];
      size.textContent = facts.filter(Boolean).join(", ");
      return files;
    }

    function drop() {
      rows = rows.filter((other) => other !== row);
      update();
    }

    return row;
  }

  function update() {
    if (list.contains(document.activeElement)) input.focus();
    fill(problem);
    fill(list, rows.map((row) => row.node));
    changed();
  }

  return {
    node: el("div.stack.file-list", zone, problem, list, el("div.row", folder)),
    names: () => rows.map((row) => row.name),
    open: async () => (await Promise.all(rows.map((row) => row.open()))).flat(),
  };
}

/** A button that opens the system's dialog for a file or a folder. */
function picker(text, label, isFolder, take) {
  const onchange = () => take(chosen(input));
  const input = el("input", { type: "file", hidden: true, webkitdirectory: isFolder, onchange });
  return [el("button.small", { "aria-label": label, onclick: () => input.click() }, text), input];
}

function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), UNITS.length - 1);
  return `${amount(Number((size / 1000 ** power).toPrecision(3)))} ${UNITS[power]}`;
}
