/** What passes between the extension and the chat's web view. */

import type { Block, Decision, FileChange, Mode, Prompt, Question, SessionEvent } from "./protocol";

export interface Standing {
  /** Why there is no connection. */
  trouble?: string;
  model?: string;
  mode?: Mode;
  running: boolean;
  questions: Question[];
  /** The hint that the run waits at, in words. */
  gate?: string;
  /** Prompts that the run has yet to read. */
  steering: Prompt[];
  /** The session may have runs before those shown. */
  earlier: boolean;
}

export type ToView =
  | { type: "event"; event: SessionEvent }
  | { type: "standing"; standing: Standing }
  | { type: "clear" | "focus" }
  | { type: "draft"; blocks: Block[] };

export type Button = "cancel" | "reconnect" | "pickModel" | "pickMode" | "settings";

export type FromView =
  | { type: "ready" | "earlier" | "proceed" | "review" }
  | { type: "send"; prompt: Prompt }
  | { type: "answer"; answer: { permissionId: string; decision: Decision; message?: string } }
  | { type: "diff"; change: FileChange }
  | { type: "open"; path: string }
  | { type: "button"; name: Button };
