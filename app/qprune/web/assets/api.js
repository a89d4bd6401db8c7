// Calls the HTTP API.

import { askForKey, storedKey } from "./key.js";

const RETRY_MS = 2000;

export class ApiError extends Error {
  /** `status` is 0 if no answer came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * The answer's JSON. `request` may hold `method`, `headers`, `signal` and a `body`, which is a
 * FormData or an object. With `asText` the answer is not parsed.
 * A 401 asks for a key and tries again.
 */
export async function call(path, request = {}) {
  const { method = "GET", body, signal } = request;
  const key = storedKey();
  const headers = { ...request.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const isJson = body && !(body instanceof FormData);
  if (isJson) headers["Content-Type"] = "application/json";
  let response, text;
  try {
    const sent = isJson ? JSON.stringify(body) : body;
    response = await fetch(`v1/${path}`, { method, headers, signal, body: sent });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, "The server cannot be reached.");
  }
  if (response.ok && request.asText) return text;
  if (response.ok) return text ? JSON.parse(text) : null;
  if (response.status === 401) {
    if (key !== storedKey() || (await askForKey())) return call(path, request);
    throw new ApiError(401, "This server needs an API key. Reload the page to give one.");
  }
  // A proxy's own errors are not problem documents.
  const isProblem = response.headers.get("Content-Type")?.includes("problem+json");
  const detail = isProblem ? JSON.parse(text).detail : `The server answered ${response.status}.`;
  throw new ApiError(response.status, detail);
}

/** A GET that outlasts the server's faults and restarts. `report` gets each trouble, then null. */
export async function persist(path, signal, report) {
  for (;;) {
    try {
      const answer = await call(path, { signal });
      report(null);
      return answer;
    } catch (error) {
      const mayPass = error.status === 0 || error.status === 429 || error.status >= 500;
      report(mayPass ? `${error.message} Trying again…` : null);
      if (!mayPass) throw error;
      await pause(RETRY_MS);
    }
  }
}

/** Every item of a list. `query` holds its filters. */
export async function everyItem(path, query, signal) {
  const [items, asked] = [[], new URLSearchParams(query)];
  for (;;) {
    const page = await call(`${path}?${asked}`, { signal });
    items.push(...page.items);
    if (!page.next) return items;
    asked.set("cursor", page.next);
  }
}

/** For `.catch`, where a 404 is an answer. */
export function nullIfGone(error) {
  if (error.status === 404) return null;
  throw error;
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const hasEnded = (job) => !["queued", "running"].includes(job.status);
