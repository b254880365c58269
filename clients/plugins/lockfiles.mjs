#!/usr/bin/env node
// Keeps `write` and `edit` away from lock files, and counts how often. It uses no library.
import { createInterface } from "node:readline";

const LOCK_FILE = /(^|\/)(package-lock\.json|pnpm-lock\.yaml|go\.sum|[^/]+\.lock)$/i;

const handlers = {
  initialize: () => ({ hooks: ["on-tool-start"] }),

  async "on-tool-start"({ tool, arguments: { path } }, parent) {
    if (!["write", "edit"].includes(tool) || !LOCK_FILE.test(path)) return null;
    const count = ((await ask("harness/get-state", { key: "count" })) ?? 0) + 1;
    await ask("harness/set-state", { key: "count", value: count });
    await ask("harness/notify", { parent, message: `Lock file edits stopped so far: ${count}` });
    return { block: `${path} is generated. Run the package manager instead.` };
  },
};

const waiting = new Map();
let lastId = 0;

function send(message) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
}

function ask(method, params) {
  return new Promise((resolve, reject) => {
    waiting.set(++lastId, { resolve, reject });
    send({ id: lastId, method, params });
  });
}

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, result, error } = JSON.parse(line);
  if (method === undefined) {
    const { resolve, reject } = waiting.get(id);
    waiting.delete(id);
    return error ? reject(new Error(error.message)) : resolve(result);
  }
  if (id === undefined) return;
  try {
    send({ id, result: await handlers[method](params, id) });
  } catch (failure) {
    send({ id, error: { code: -32603, message: String(failure) } });
  }
});
