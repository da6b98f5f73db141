// The session's key, without which its cookie is worthless. A browser sends a cookie to every port
// of a host, but keeps localStorage apart for each origin, so only the worker's pages have this.

const ITEM = "statekernel-session";

export const keepKey = (key) => localStorage.setItem(ITEM, key);

/** Read at each use, as another tab may have logged in anew. No other origin is given it. */
export function keyFor(url) {
  try {
    return new URL(url).origin === location.origin ? localStorage.getItem(ITEM) : null;
  } catch {
    return null; // Node, a Web Worker, or a page that is denied storage.
  }
}

export function headersFor(url) {
  const key = keyFor(url);
  return key ? { "statekernel-browser": key } : {};
}

export const sessionHeaders = () => headersFor(globalThis.location?.origin);

/** A URL is easily copied or logged, so it gets a pass for its one path and never the key. */
export async function withPass(address, key) {
  const url = new URL(address);
  const bytes = (text) => new TextEncoder().encode(text);
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const signer = await crypto.subtle.importKey("raw", bytes(key), hmac, false, ["sign"]);
  const signed = await crypto.subtle.sign(hmac, signer, bytes(decodeURIComponent(url.pathname)));
  const digits = Array.from(new Uint8Array(signed), (byte) => byte.toString(16).padStart(2, "0"));
  url.searchParams.set("pass", digits.join(""));
  return url.href;
}
