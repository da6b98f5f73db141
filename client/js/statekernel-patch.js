// Applying the worker's RFC 6902 patches without changing any argument. Each object or array on a
// changed path is copied once, however many operations touch it. Every key is only data.

import { invalidInput } from "./statekernel-http.js";

export function applyPatch(state, patch) {
  const root = { state };
  const copies = new Set();
  if (typeof patch?.[Symbol.iterator] !== "function") throw misfit();
  for (const operation of patch) {
    const { op, path, value } = operation ?? {};
    const writes = op === "add" || op === "replace";
    const known = op === "remove" ? path !== "" : writes && value !== undefined;
    if (!known || typeof path !== "string" || !/^(\/|$)/.test(path)) throw misfit();
    let parent = root;
    let key = "state";
    for (const token of path.split("/").slice(1)) {
      parent = writableChild(parent, key, copies);
      key = token.replaceAll("~1", "/").replaceAll("~0", "~");
    }
    edit(parent, key, op, value);
  }
  return root.state;
}

function writableChild(parent, key, copies) {
  const child = has(parent, key) ? parent[key] : null;
  if (child === null || typeof child !== "object") throw misfit();
  if (copies.has(child)) return child;
  const copy = Array.isArray(child) ? [...child] : { ...child };
  copies.add(copy);
  put(parent, key, copy);
  return copy;
}

function edit(parent, key, op, value) {
  const inArray = Array.isArray(parent);
  if (op === "add" && inArray && (key === "-" || key === String(parent.length))) parent.push(value);
  else if (op === "add" && !inArray) put(parent, key, value);
  else if (!has(parent, key)) throw misfit();
  else if (op === "replace") put(parent, key, value);
  else if (op === "add") parent.splice(Number(key), 0, value);
  else if (inArray) parent.splice(Number(key), 1);
  else delete parent[key];
}

function has(parent, key) {
  return Object.hasOwn(parent, key) && !(Array.isArray(parent) && key === "length");
}

// Assigning to a new `__proto__` would set the prototype.
function put(parent, key, value) {
  if (Object.hasOwn(parent, key)) parent[key] = value;
  else Object.defineProperty(parent, key, { value, ...ORDINARY });
}

const ORDINARY = { writable: true, enumerable: true, configurable: true };

const misfit = () => invalidInput("the patch does not fit the state; apply patches in order");
