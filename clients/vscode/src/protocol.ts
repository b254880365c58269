/** The part of the daemon's native protocol that the extension uses. */

export type Mode = "standard" | "restrictive" | "yolo";
export type Decision = "allow-once" | "allow-always" | "deny";
export type Kind = "text" | "reasoning";

export type Block =
  | { type: "text"; text: string }
  | { type: "resource"; resource: { uri: string; text?: string } }
  | { type: "resource_link"; uri: string; name: string }
  | { type: "image" };
export type Prompt = string | Block[];

export interface Usage {
  inputTokens: number;
  outputTokens: number;
  costUsd: number | null;
}

export interface Hint {
  stage: string;
  reason: string;
  estimate?: { inputTokens: number; costUsd: number | null };
  candidate?: { files: string[]; additions: number; deletions: number };
}

export interface Outcome {
  status: string;
  verified: boolean;
  changedFiles: string[];
  turns: number;
  usage: Usage;
  reason?: string;
  message?: string;
  suggestedAction?: string;
}

export interface FileChange {
  path: string;
  oldText: string | null;
  newText: string;
}

export interface Question {
  permissionId: string;
  title: string;
  tool: string;
  arguments: Record<string, unknown>;
  rule: string;
  changes?: FileChange[];
}

export interface Choices {
  model?: string;
  mode?: Mode;
}

export interface Context {
  used: number;
  window: number | null;
}

export interface Events {
  "run/started": { runId: string; prompt: Prompt };
  "run/steered": { prompt: Prompt };
  "run/earlyHint": { hint: Hint; gated?: boolean };
  "run/ended": { outcome: Outcome };
  "turn/started": { index: number };
  "turn/ended": { model: string; usage: Usage; context: Context };
  "message/update": { index: number; kind: Kind; delta: string };
  "message/replaced": { index: number; kind: Kind; text: string };
  "tool/started": {
    callId: string;
    name: string;
    title: string;
    origin: string;
    arguments: Record<string, unknown>;
  };
  "tool/output": { callId: string; delta: string };
  "tool/ended": { callId: string; result: { content: Block[]; isError: boolean } };
  "permission/requested": Question;
  "permission/resolved": { permissionId: string };
  "session/changed": Choices & { title?: string; deleted?: boolean };
  "session/rewound": { runId: string; restored: string[] };
  "session/notice": { level: "info" | "warning" | "error"; message: string };
}

export type EventOf<M extends keyof Events> = Events[M] & {
  method: M;
  sessionId: string;
  seq: number;
  runId?: string;
};
export type SessionEvent = { [M in keyof Events]: EventOf<M> }[keyof Events];

export interface SessionInfo {
  sessionId: string;
  title: string;
  state: "idle" | "running" | "waiting";
  updatedAt: string;
  usage: Usage;
}

/** Each request's result. */
export interface Results {
  "session/new": { sessionId: string };
  "session/attach": {
    lastSeq: number;
    model: string | null;
    mode: Mode;
    activeRunId: string | null;
    pendingPermissions: Question[];
    gateSeq?: number;
    cwd: string;
    usage: Usage;
  };
  "session/detach": unknown;
  "session/list": { sessions: SessionInfo[] };
  "session/configure": unknown;
  "session/rewind": { restored: string[]; conflicts: string[]; done: boolean; kept?: string };
  "run/start": { runId: string };
  "run/steer": unknown;
  "run/cancel": unknown;
  "run/proceed": unknown;
  "permission/answer": unknown;
  "models/list": {
    current: string | null;
    models: { id: string; ready: boolean; inputUsd: number | null; outputUsd: number | null }[];
  };
  "commands/list": { commands: { name: string; description: string; argumentHint?: string }[] };
  "daemon/status": { pid: number; version: string };
  "daemon/doctor": { checks: { name: string; ok: boolean; detail: string }[] };
}

export const INVALID_PARAMS = -32602;
export const REQUEST_FAILED = -32803;
