/** The connection to the daemon: starts `treadle stdio`, and starts it again when it is lost. */

import { spawn } from "node:child_process";
import { homedir } from "node:os";
import * as vscode from "vscode";
import {
  createMessageConnection,
  ErrorCodes,
  ResponseError,
  type MessageConnection,
} from "vscode-jsonrpc/node";
import { CAPABILITIES, shareDocuments } from "./documents";
import type { Results, SessionEvent } from "./protocol";

const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 30_000;
const MAX_STDERR = 2000;

export class Link implements vscode.Disposable {
  /** Why there is no connection. It stays until there is one again. */
  trouble?: string;
  private readonly events = new vscode.EventEmitter<SessionEvent>();
  private readonly changes = new vscode.EventEmitter<void>();
  readonly onEvent = this.events.event;
  /** A connection was made, or lost, or could not be made. */
  readonly onChange = this.changes.event;
  private relay?: Relay;
  private retry?: NodeJS.Timeout;
  private delay = FIRST_RETRY_MS;

  async request<M extends keyof Results>(method: M, params: object = {}): Promise<Results[M]> {
    const connection = await this.connect();
    try {
      return await connection.sendRequest(method, params);
    } catch (error) {
      if (!refused(error, ErrorCodes.PendingResponseRejected)) throw error;
      throw new Error("The connection to the daemon was lost.");
    }
  }

  connect(): Promise<MessageConnection> {
    clearTimeout(this.retry);
    this.relay ??= this.start();
    return this.relay.ready;
  }

  reconnect(): Promise<MessageConnection> {
    this.dispose();
    this.report("Connecting…");
    return this.connect();
  }

  dispose(): void {
    clearTimeout(this.retry);
    this.relay?.stop();
    this.relay = undefined;
  }

  private start(): Relay {
    const relay = startRelay((event) => this.events.fire(event));
    const started = Date.now();
    relay.ready.then(
      () => this.relay === relay && this.report(undefined),
      () => {}, // `ended` gives the reason
    );
    void relay.ended.then(({ reason, stopped }) => {
      if (this.relay !== relay) return;
      this.relay = undefined;
      this.report(reason);
      // Starting it again at once would undo `treadle stop`.
      if (stopped) return;
      if (Date.now() - started > LAST_RETRY_MS) this.delay = FIRST_RETRY_MS;
      this.retry = setTimeout(() => this.connect(), this.delay);
      this.delay = Math.min(this.delay * 2, LAST_RETRY_MS);
    });
    return relay;
  }

  private report(trouble: string | undefined): void {
    this.trouble = trouble;
    this.changes.fire();
  }
}

export function refused(error: unknown, code: number): boolean {
  return error instanceof ResponseError && error.code === code;
}

interface Relay {
  ready: Promise<MessageConnection>;
  ended: Promise<{ reason: string; stopped?: boolean }>;
  stop(): void;
}

function startRelay(deliver: (event: SessionEvent) => void): Relay {
  // The user's own value, whether or not VS Code has yet applied the setting's scope.
  const setting = vscode.workspace.getConfiguration("treadle").inspect<string>("path")?.globalValue;
  const program = (setting?.trim() || "treadle").replace(/^~(?=\/)/, homedir);
  // Not in the workspace, whose files would choose the program through a relative PATH entry or a
  // version manager's shim.
  const child = spawn(program, ["stdio"], { cwd: homedir() });
  const connection = createMessageConnection(child.stdout, child.stdin);
  let sharing: vscode.Disposable | undefined;
  let stderr = "";
  child.stderr
    .setEncoding("utf8")
    .on("data", (text) => (stderr = (stderr + text).slice(-MAX_STDERR)));

  const ended: Relay["ended"] = new Promise((resolve) => {
    child.on("error", (error: NodeJS.ErrnoException) => {
      const fix = "Install treadle, or give its path in the setting treadle.path.";
      const why = error.code === "ENOENT" ? "it was not found" : error.message;
      resolve({ reason: `Can't start "${program}": ${why}. ${fix}` });
    });
    child.on("close", (status, signal) => {
      if (status === 0 && sharing) {
        resolve({ reason: "The daemon was stopped. Your next prompt starts it.", stopped: true });
      } else {
        const said = stderr.trim().replace(/^treadle: /, "");
        resolve({ reason: `${said || `"${program}" ended (${signal ?? status}).`} Reconnecting…` });
      }
    });
  });
  void ended.then(() => {
    sharing?.dispose();
    connection.dispose();
  });

  async function initialize(): Promise<MessageConnection> {
    connection.onNotification((method, params) => {
      if (params && "seq" in params) deliver({ ...params, method } as SessionEvent);
    });
    connection.listen();
    try {
      await connection.sendRequest("initialize", {
        processId: process.pid,
        clientInfo: { name: vscode.env.appName, version: vscode.version },
        rootUri: vscode.workspace.workspaceFolders?.[0]?.uri.toString() ?? null,
        capabilities: CAPABILITIES,
        initializationOptions: { ownUi: true },
      });
      await connection.sendNotification("initialized", {});
    } catch {
      child.kill();
      throw new Error((await ended).reason);
    }
    sharing = shareDocuments(connection);
    return connection;
  }

  return { ready: initialize(), ended, stop: () => child.kill() };
}
