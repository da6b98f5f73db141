// An app's local worker and its token, by the rules of the Python client. They are looked up for
// each request: a stranger may have a dead worker's port, and a new worker may have another.
// package.json tells bundlers for browsers to leave this file out.

import childProcess from "node:child_process";
import crypto from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import stream from "node:stream";

const MACOS_O_SHLOCK = 0x10;

/** `url` is undefined if no worker runs. The root's token is given only for its living worker. */
export function findWorker(app, given) {
  const root = findRoot(app);
  const configured = setting("STATEKERNEL_URL");
  const wanted = given ?? (/^(https?|unix):\/\//i.test(configured) ? configured : undefined);
  const worker = runningWorker(root);
  const url = wanted?.replace(/\/+$/, "") ?? worker?.url;
  const isOurs = worker && (url === worker.url || (worker.uds && url === `unix://${worker.uds}`));
  const token = setting("STATEKERNEL_TOKEN") ?? (isOurs ? read(root, "token")?.trim() : undefined);
  return { root, url, token: token || undefined };
}

/** As `fetch`, which cannot reach a Unix socket. */
export function fetchOverSocket(socketPath, target, { method, headers, body, signal }) {
  return new Promise((resolve, reject) => {
    const { pathname, search } = new URL(`http://localhost${target}`);
    const options = { socketPath, path: pathname + search, method, headers, signal };
    const request = http.request(options, (answer) => {
      const content = [204, 205, 304].includes(answer.statusCode) ? null : stream.Readable.toWeb(answer);
      resolve(new Response(content, { status: answer.statusCode, headers: answer.headers }));
    });
    request.on("error", (cause) => reject(new TypeError("the request failed", { cause })));
    request.end(body);
  });
}

/** A variable, unless it is blank or a placeholder that a host left unexpanded. */
function setting(name) {
  const value = process.env[name]?.trim();
  return !value || (value.includes("${") && value.includes("}")) ? undefined : value;
}

function findRoot(app) {
  const expanded = (text) => text.replace(/^~(?=\/|$)/, () => os.homedir());
  const chosen = setting("STATEKERNEL_STATE_ROOT");
  if (chosen) return path.resolve(expanded(chosen));
  const usual = process.platform === "darwin" ? "~/Library/Application Support" : "~/.local/state";
  const base = process.env.XDG_STATE_HOME ?? "";
  const home = path.join(path.isAbsolute(base) ? base : expanded(usual), "statekernel");
  const code = setting("STATEKERNEL_CODE_ROOT");
  if (!code) return path.join(home, app.split(".")[0]);
  const real = realPath(expanded(code));
  const name = /^[A-Za-z0-9][\w.-]{0,127}$/.exec(path.basename(real))?.[0] ?? "plugin";
  return path.join(home, `${name}-${crypto.createHash("sha256").update(real).digest("hex").slice(0, 16)}`);
}

/** As Python's, which takes a path whose end does not exist. */
function realPath(given) {
  try {
    return fs.realpathSync.native(given);
  } catch {
    return path.join(realPath(path.dirname(given)), path.basename(given));
  }
}

function read(root, name) {
  try {
    return fs.readFileSync(path.join(root, name), "utf8");
  } catch {
    return undefined;
  }
}

/** worker.json means nothing unless the lock is held, and is read after it. */
function runningWorker(root) {
  if (!isLocked(path.join(root, "worker.lock"))) return undefined;
  try {
    const worker = JSON.parse(read(root, "worker.json"));
    return typeof worker.url === "string" ? worker : undefined;
  } catch {
    return undefined;
  }
}

/** Node has no flock. Asking holds a shared lock, so it is synchronous, to hold it but an instant. */
function isLocked(file) {
  const onMac = process.platform === "darwin";
  let descriptor;
  try {
    descriptor = fs.openSync(file, fs.constants.O_NONBLOCK | (onMac ? MACOS_O_SHLOCK : 0));
  } catch (error) {
    return error.code === "EAGAIN";
  }
  try {
    if (onMac) return false;
    const env = { PATH: `/usr/bin:/bin:${process.env.PATH ?? "/usr/local/bin"}` };
    const { status, error } = childProcess.spawnSync("flock", ["-s", "-n", "0"], {
      stdio: [descriptor, "ignore", "ignore"],
      env,
    });
    if (error) throw new Error(`the flock command cannot be run (${error.code})`);
    return status === 1;
  } finally {
    fs.closeSync(descriptor);
  }
}
