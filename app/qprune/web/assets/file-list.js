// A drop zone with the list of its files and folders, to add to, replace in and remove from.

import { el, failure, fill } from "./dom.js";
import { amount, counted } from "./format.js";
import { chosen, dropped, isSameFile } from "./sources.js";

const UNITS = ["bytes", "kB", "MB", "GB"];
const RENUMBERED =
  "The models of files with one name are numbered in order. Check their costs and uses.";

/**
 * Without `many`, it holds one file. `changed(isReplacement)` is called whenever the list changes.
 * `shortcut` is the control that comes after the zone.
 */
export function fileList({ title, hint, many, changed, shortcut }) {
  const onchange = ({ target }) => add(chosen(target));
  const input = el("input", { type: "file", multiple: many, "aria-label": title, onchange });
  const zone = el("div.drop", el("strong", title), el("span.muted", hint), input);
  const list = el("ul.files", { "aria-label": `Files of the ${title.toLowerCase()}` });
  const problem = el("div.stack");
  const folder = many && picker("Choose a folder", "Choose a folder", true, add);
  let rows = [];
  let adding = Promise.resolve();

  for (const type of ["dragenter", "dragover", "dragleave", "drop"]) {
    zone.addEventListener(type, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", ["dragenter", "dragover"].includes(type));
      if (type === "drop") add(dropped(event.dataTransfer));
    });
  }

  function add(sources, old) {
    if (!sources.length) return;
    if (!many && (sources.length > 1 || sources[0].isFolder)) {
      fill(problem, failure(`The ${title.toLowerCase()} must be a single file.`));
      return;
    }
    adding = adding.then(() => {
      const replaced = many ? old : rows[0];
      if (!rows.includes(replaced)) return merge(sources);
      replaced.replace(sources[0]);
      update(true);
    });
  }

  /** Each source takes the place of the file or folder that has its name, even inside a folder. */
  async function merge(sources) {
    const places = new Set((await Promise.all(rows.map((row) => row.places()))).flat());
    const [unknown, unclear] = [[], new Set()];
    const take = (place, source) => places.delete(place) && place.replace(source);
    for (const source of sources) {
      const files = await source.open().catch(() => []);
      const same = [];
      for (const place of places) {
        const namesakes = place.file ? files.filter(({ file }) => file.name === place.name) : [];
        for (const { file } of namesakes) if (await isSameFile(file, place.file)) same.push(place);
      }
      // A folder takes in those of its files that were given on their own.
      if (source.isFolder) rows = rows.filter((row) => !same.some((place) => place.row === row));
      if (same.length && !source.isFolder) take(same[0], source);
      else unknown.push(source);
    }
    for (const source of unknown) {
      const alike = ({ name, file }) => name === source.name && !file === source.isFolder;
      const namesakes = [...places].filter(alike);
      if (namesakes.length > 1) unclear.add(source.name);
      else if (namesakes.length) take(namesakes[0], source);
      else rows.push(newRow(source));
    }
    update();
    const advice = "Press Replace beside the one that it replaces or its folder, or rename it.";
    const refusal = (name) => `'${name}' was not added, as several here have that name. ${advice}`;
    fill(problem, [...unclear].map((name) => failure(refusal(name))));
  }

  function newRow(source, isReplacement) {
    const { name, isFolder } = source;
    const size = el("span.muted");
    const replace = picker("Replace", `Replace ${name}`, isFolder, (sources) => add(sources, row));
    const remove = el("button.small", { "aria-label": `Remove ${name}`, onclick: drop }, "Remove");
    const text = el("div", el("span.file-name", name, isFolder && "/"), " ", size);
    const row = { name, open, places, replace: swap, node: el("li", text, replace, remove) };
    // The sources that replace files of this folder, by path.
    const newer = new Map();
    let files = [];

    async function open() {
      const given = [...newer].map(async ([path, own]) => ({ ...(await own.open())[0], path }));
      files = (await Promise.all([source.open(newer), ...given])).flat();
      files.sort((one, other) => (one.path < other.path ? -1 : 1));
      const total = bytes(files.reduce((sum, { file }) => sum + file.size, 0));
      const facts = [isFolder && counted(files.length, "file"), total, isReplacement && "replaced"];
      const within = [...newer.keys()].map((path) => `${path} replaced`);
      size.textContent = [...facts, ...within].filter(Boolean).join(", ");
      return files;
    }

    /** What a new source could replace: this row, and each file in it. */
    async function places() {
      // If it has changed on disk, its last reading still tells which files it has.
      await open().catch(() => null);
      if (!isFolder) return [{ name, file: files[0]?.file ?? {}, row, replace: swap }];
      const inner = ({ path, file }) => {
        return { name: file.name, file, replace: (own) => newer.set(path, own) };
      };
      return [{ name, replace: swap }, ...files.map(inner)];
    }

    function swap(other) {
      rows = rows.map((own) => (own === row ? newRow(other, true) : own));
    }

    function drop() {
      rows = rows.filter((other) => other !== row);
      update();
      const hasNamesake = rows.some((other) => other.name === name);
      fill(problem, hasNamesake && el("p.notice.warning", RENUMBERED));
    }

    return row;
  }

  function update(isReplacement = false) {
    if (list.contains(document.activeElement)) input.focus();
    fill(problem);
    fill(list, rows.map((row) => row.node));
    changed(isReplacement);
  }

  return {
    node: el("div.stack.file-list", zone, shortcut, problem, list, el("div.row", folder)),
    add,
    names: () => rows.map((row) => row.name),
    open: () => adding.then(async () => (await Promise.all(rows.map((row) => row.open()))).flat()),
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
