/** What is true of a session now, as follows from its events. */

import type { Context, Mode, Prompt, Question, Results, SessionEvent } from "./protocol";
import { hintText } from "./words";

export class Session {
  seq = 0;
  cwd?: string;
  model?: string;
  mode?: Mode;
  /** The active run. */
  runId?: string;
  /** The runs seen so far that are still part of the conversation. */
  runs: string[] = [];
  questions: Question[] = [];
  steering: Prompt[] = [];
  /** The active run's latest hint, in words. */
  hint?: string;
  gateSeq?: number;
  context?: Context;
  private ended = 0;
  private active = 0;

  constructor(readonly id: string) {}

  get costUsd(): number {
    return this.ended + this.active;
  }

  /** The daemon's own account wins over a replay, which may have begun midway. */
  adopt(attached: Results["session/attach"]): void {
    this.seq = attached.lastSeq;
    this.cwd = attached.cwd;
    this.model = attached.model ?? undefined;
    this.mode = attached.mode;
    this.runId = attached.activeRunId ?? undefined;
    this.questions = attached.pendingPermissions;
    this.gateSeq = attached.gateSeq;
    this.ended = attached.usage.costUsd ?? 0;
  }

  apply(event: SessionEvent): void {
    this.seq = event.seq;
    switch (event.method) {
      case "run/started":
        this.runId = event.runId;
        this.runs.push(event.runId);
        break;
      case "run/steered": {
        const read = JSON.stringify(event.prompt);
        const ours = this.steering.findIndex((prompt) => JSON.stringify(prompt) === read);
        this.steering = this.steering.filter((_, index) => index !== ours);
        break;
      }
      case "run/earlyHint":
        this.hint = hintText(event.hint);
        this.gateSeq = event.gated ? event.seq : undefined;
        break;
      case "turn/started":
        this.gateSeq = undefined;
        break;
      case "tool/started":
        if (event.runId) this.gateSeq = undefined;
        break;
      case "turn/ended":
        this.active += event.usage.costUsd ?? 0;
        this.context = event.context;
        break;
      case "run/ended":
        this.ended += event.outcome.usage.costUsd ?? 0;
        this.active = 0;
        this.runId = this.hint = this.gateSeq = undefined;
        break;
      case "permission/requested":
        this.questions = [...this.questions, event];
        break;
      case "permission/resolved":
        this.questions = this.questions.filter((open) => open.permissionId !== event.permissionId);
        break;
      case "session/changed":
        this.model = event.model ?? this.model;
        this.mode = event.mode ?? this.mode;
        break;
      case "session/rewound":
        this.runs.length = Math.max(this.runs.indexOf(event.runId), 0);
        this.context = undefined;
        break;
    }
  }
}
