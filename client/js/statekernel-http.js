// Requests to the worker. Every failure is a StateError, except that of the caller's own signal.

import { parseJson, printJson } from "./statekernel-json.js";
import { prefix } from "./statekernel-prefix.js";

export class StateError extends Error {
  constructor(code, status, message, members = {}) {
    super(message);
    Object.assign(this, members, { name: "StateError", code, status });
  }
}

const UNIX = "unix://";

export const invalidInput = (message) => new StateError("invalid-input", 400, message);

export function errorOf({ code, status, detail, type, title, ...members }) {
  return new StateError(code, status, detail, members);
}

/** No answer came from a worker. `sent` says whether the request may have reached one. */
export class Unanswered extends StateError {
  // Only Node says why a fetch failed.
  constructor(what, cause, sent = !["ECONNREFUSED", "ENOENT", "ENOTFOUND"].includes(cause?.cause?.code)) {
    const message = `the worker ${what}; check that \`statekernel serve\` is running`;
    super("unavailable", 503, message, { sent, cause });
  }
}

export function encode(body) {
  try {
    return printJson(body);
  } catch {
    throw invalidInput("JSON cannot hold a cycle, a Map, a Set, NaN or Infinity");
  }
}

/** setTimeout fires at once if its delay does not fit in 32 bits. */
export const later = (seconds, call) => setTimeout(call, Math.min(seconds * 1000, 2 ** 31 - 1));

/** What a request to the page's own worker sends beside the cookie. */
export const sessionHeaders = () => sessionHeadersUnder(prefix);

function sessionHeadersUnder(path) {
  let secret;
  try {
    secret = globalThis.location && localStorage.getItem(`statekernel-secret${path}`);
  } catch {
    // A page that may not use storage has no secret.
  }
  return { "statekernel-browser": secret ?? "1" };
}

function bearer(token) {
  if (token === undefined) return undefined;
  // fetch would quote a header that it refuses.
  if (typeof token !== "string" || !/^[ -~]+$/.test(token.trim())) {
    throw invalidInput("a token is one line of ASCII text");
  }
  return `Bearer ${token.trim()}`;
}

function checkApp(app) {
  if (typeof app !== "string" || !/^[A-Za-z0-9][\w.:-]{0,127}$/.test(app)) {
    throw invalidInput("app is a state's name up to its first dot, such as acme");
  }
  if (!globalThis.process?.versions?.node) throw invalidInput("`app` is for Node; a page gives a `url`");
}

/** In a page, a path is on the page's origin. */
function checkUrl(url, app) {
  const origin = globalThis.location?.origin;
  const whole = origin && /^\/(?!\/)/.test(url) ? origin + url : String(url);
  if (!(/^https?:\/\/./i.test(whole) || (app && whole.startsWith(UNIX)))) {
    throw invalidInput("connect needs the worker's `url`, such as http://127.0.0.1:7457, or in Node its `app`");
  }
  return whole.replace(/\/$/, "");
}

export class Caller {
  #url;
  #app;
  #authorization;

  constructor(url, token, parse = parseJson, app = undefined) {
    if (app !== undefined) checkApp(app);
    if (url !== undefined || app === undefined) this.#url = checkUrl(url === undefined ? `${prefix}/` : url, app);
    if (typeof parse !== "function") throw invalidInput("parse is a function, like JSON.parse");
    this.parse = parse;
    this.#app = app;
    this.#authorization = bearer(token);
  }

  /** Where the next request goes, with which token, and how. */
  async #localWorker() {
    const { findWorker, fetchOverSocket } = await import("./statekernel-node.js");
    let found;
    try {
      found = findWorker(this.#app, this.#url);
    } catch (cause) {
      throw new StateError("unavailable", 503, `no worker can be looked for: ${cause.message}`);
    }
    const { root, url, token } = found;
    if (url === undefined) throw new Unanswered(`of ${root} was not found`, undefined, false);
    const authorization = this.#authorization ?? bearer(token);
    if (!url.startsWith(UNIX)) return { url, authorization };
    return { url: "", authorization, send: (...request) => fetchOverSocket(url.slice(UNIX.length), ...request) };
  }

  async request(method, path, body, { signal } = {}) {
    return this.send(method, path, encode(body), signal);
  }

  /** The answer to a body that is already encoded. */
  async send(method, path, body, signal) {
    const response = await this.open(method, path, body, signal);
    return answered(response.text().then(this.parse), signal, "gave no whole JSON answer");
  }

  /** As `request`, but it fails once nothing has arrived for `silence` seconds. */
  async read(method, path, body, signal, silence) {
    const limit = new AbortController();
    const abort = () => limit.abort(signal.reason);
    let watchdog;
    function expectMore(chunk, onward) {
      onward?.enqueue(chunk);
      clearTimeout(watchdog);
      watchdog = later(silence, () => limit.abort(new Unanswered(`has not answered for ${silence} s`)));
    }
    try {
      signal?.throwIfAborted();
      signal?.addEventListener("abort", abort);
      expectMore();
      const response = await this.open(method, path, encode(body), limit.signal);
      const watched = new Response(response.body?.pipeThrough(new TransformStream({ transform: expectMore })));
      return await answered(watched.text().then(this.parse), limit.signal, "gave no whole JSON answer");
    } finally {
      clearTimeout(watchdog);
      signal?.removeEventListener("abort", abort);
    }
  }

  /** A successful response, with its body unread. */
  async open(method, path, body, signal) {
    // Anything else, put after the URL, could name another host and take the token there.
    if (path?.[0] !== "/") throw invalidInput("a path starts with a slash");
    const worker = this.#app ? await this.#localWorker() : { url: this.#url, authorization: this.#authorization };
    const { url, authorization, send = fetch } = worker;
    const origin = globalThis.location?.origin;
    const isOwn = origin && `${url}/`.startsWith(`${origin}/`);
    const headers = isOwn ? sessionHeadersUnder(url.slice(origin.length)) : { "statekernel-browser": "1" };
    if (authorization) headers.authorization = authorization;
    if (body !== undefined) headers["content-type"] = "application/json";
    // With `redirect: "error"`, Node stops heeding the signal after a garbage collection.
    const sending = send(url + path, { method, headers, body, signal, redirect: "manual" });
    const response = await answered(sending, signal, "did not answer");
    if (response.ok) return response;
    if (response.headers.get("content-type")?.startsWith("application/problem+json")) {
      const problem = await answered(response.text().then(this.parse), signal, "gave no whole JSON answer");
      if (typeof problem?.code === "string") throw errorOf(problem);
    } else {
      await response.body?.cancel().catch(() => {});
    }
    throw new Unanswered(`did not answer, but something else did, with ${response.status}`);
  }
}

async function answered(promise, signal, otherwise) {
  try {
    return await promise;
  } catch (cause) {
    if (signal?.aborted) throw signal.reason;
    // A SyntaxError quotes the text, which may be a state.
    throw new Unanswered(otherwise, cause instanceof SyntaxError ? undefined : cause);
  }
}
