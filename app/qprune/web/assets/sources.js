// The files and folders that the user has dropped or chosen, as they are on disk now.
//
// A browser's `File` stands for one version of a file, and cannot be sent once the file changes.
// A dropped entry can be opened again. A chosen file cannot, so the user must choose it again.
// A source is `{name, isFolder, open}`, and `open()` resolves to a `{path, file}` for each file.
// `open(except)` leaves out the paths in a Map or Set.

/** A source that cannot be read as it is now. */
export class SourceError extends Error {}

/** The sources in a drop. The browser gives them only while the event is being handled. */
export function dropped({ items }) {
  const files = [...items].filter(({ kind }) => kind === "file");
  return files.map((item) => {
    const entry = item.webkitGetAsEntry();
    if (!entry) return fixed(item.getAsFile().name, false, [item.getAsFile()]);
    const open = () => walk(entry, entry.name);
    return source(entry.name, entry.isDirectory, open, "can no longer be read from the disk");
  });
}

/** The sources in a file input, which is emptied so that the same file can be chosen again. */
export function chosen(input) {
  const files = [...input.files];
  input.value = "";
  if (!input.webkitdirectory) return files.map((file) => fixed(file.name, false, [file]));
  return files.length ? [fixed(files[0].webkitRelativePath.split("/")[0], true, files)] : [];
}

/** Differs whenever a file was added, removed or written. */
export const versionOf = (files) =>
  JSON.stringify(files.map(({ path, file }) => [path, file.size, file.lastModified]));

/** Whether two `File`s are one version of one file, as far as a browser can tell. */
export async function isSameFile(one, other) {
  if (["name", "size", "lastModified"].some((fact) => one[fact] !== other[fact])) return false;
  const starts = [one, other].map((file) => file.slice(0, 2 ** 16).text());
  return Promise.all(starts).then(([first, second]) => first === second, () => false);
}

function fixed(name, isFolder, files) {
  const found = files
    .map((file) => ({ path: file.webkitRelativePath || file.name, file }))
    .filter(({ path }) => !path.split("/").slice(1).some(isHidden));

  async function open(isWanted) {
    // Reading any byte fails if the file has changed.
    await Promise.all(found.filter(isWanted).map(({ file }) => file.slice(0, 1).arrayBuffer()));
    return found;
  }

  return source(name, isFolder, open, "has changed on disk since you chose it");
}

function source(name, isFolder, list, fault) {
  async function open(except) {
    const isWanted = ({ path }) => !except?.has(path);
    const files = await list(isWanted).catch(() => {
      throw new SourceError(`'${name}' ${fault}. Drop it again, or press Replace beside it.`);
    });
    if (!files.length) throw new SourceError(`The folder '${name}' holds no files. Remove it.`);
    return files.filter(isWanted);
  }

  return { name, isFolder, open };
}

// The server would skip these, and a folder such as .git may be large.
const isHidden = (name) => name.startsWith(".");

async function walk(entry, path) {
  if (entry.isFile) return [{ path, file: await new Promise(entry.file.bind(entry)) }];
  const [reader, found] = [entry.createReader(), []];
  for (;;) {
    // A folder's entries come a batch at a time.
    const batch = await new Promise(reader.readEntries.bind(reader));
    if (!batch.length) return found.flat();
    const visible = batch.filter(({ name }) => !isHidden(name));
    found.push(...(await Promise.all(visible.map((own) => walk(own, `${path}/${own.name}`)))));
  }
}
