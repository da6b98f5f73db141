// A real worker, and a gateway in front of it that tests can watch and make misbehave.

import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export async function startWorker() {
  const control = fileURLToPath(new URL("control.py", import.meta.url));
  const child = spawn(process.env.PYTHON, [control], { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    ...JSON.parse((await lines.next()).value),
    order(command) {
      child.stdin.write(`${command}\n`);
      return lines.next();
    },
    close() {
      child.stdin.end();
      return exited;
    },
  };
}

/** `answer(reply, response, number)` decides what becomes of the worker's reply to each request. */
export async function startGateway(t, worker, answer = relay) {
  const requests = [];
  const server = http.createServer(async (request, response) => {
    const { method, headers, url } = request;
    const chunks = [];
    for await (const chunk of request) chunks.push(chunk);
    const body = Buffer.concat(chunks);
    const number = requests.push({ url, headers, body: JSON.parse(body.toString() || "null") });
    const onward = http.request(worker.url + url, { method, headers, agent: false }, (reply) => {
      reply.on("error", () => response.destroy());
      answer(reply, response, number);
    });
    onward.on("error", () => response.destroy()).end(body);
    response.on("close", () => onward.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return { url: `http://127.0.0.1:${server.address().port}`, token: worker.token, requests };
}

export function relay(reply, response) {
  reply.pipe(response.writeHead(reply.statusCode, reply.headers));
}

export async function until(condition) {
  const ends = Date.now() + 60_000;
  while (!(await condition())) {
    if (Date.now() > ends) throw new Error(`this never held: ${condition}`);
    await pause(5);
  }
}
