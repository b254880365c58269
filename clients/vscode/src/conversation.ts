/** Which session this window is in, and what a prompt does there. */

import * as vscode from "vscode";
import { refused, type Link } from "./link";
import type { Standing, ToView } from "./messages";
import {
  INVALID_PARAMS,
  REQUEST_FAILED,
  type Choices,
  type Prompt,
  type Results,
  type SessionEvent,
} from "./protocol";
import { Session } from "./session";
import { blocksOf } from "./words";

const REPLAYED_RUNS = 20;
const STORED_AS = "sessionId";

/** No session is made until there is a prompt, and no run stops because the window has closed. */
export class Conversation {
  session?: Session;
  private readonly updates = new vscode.EventEmitter<ToView>();
  readonly onUpdate = this.updates.event;
  /** For the next new session. */
  private choices: Choices = {};
  private usualModel?: string;
  private earlier = false;
  /** Events are live. Those of a replay may be about questions that were long since answered. */
  private attached = false;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly link: Link,
    private readonly memory: vscode.Memento,
    report: (error: unknown) => void,
  ) {
    const stored = memory.get<string>(STORED_AS);
    this.session = stored ? new Session(stored) : undefined;
    link.onEvent((event) => this.see(event));
    link.onChange(() => {
      if (link.trouble) this.attached = false;
      else this.inTurn(() => this.attach()).catch(report);
      this.announce();
    });
  }

  get standing(): Standing {
    const live = this.attached ? this.session : undefined;
    return {
      trouble: this.link.trouble,
      model: this.session?.model ?? this.choices.model ?? this.usualModel,
      mode: this.session?.mode ?? this.choices.mode,
      running: live?.runId !== undefined,
      questions: live?.questions ?? [],
      gate: live?.gateSeq === undefined ? undefined : (live.hint ?? ""),
      steering: live?.steering ?? [],
      earlier: this.earlier,
    };
  }

  /** In the session, if there is one. */
  request<M extends keyof Results>(method: M, params: object = {}): Promise<Results[M]> {
    return this.link.request(method, { sessionId: this.session?.id, ...params });
  }

  /** Show a session from its latest runs on, or `whole`. With no id, the next prompt makes one. */
  open(id: string | undefined, whole = false): Promise<void> {
    return this.inTurn(() => this.enter(id, whole));
  }

  /** Show the current session again. */
  replay(whole = false): Promise<void> {
    return this.inTurn(() => this.enter(this.session?.id, whole));
  }

  /** Steer the active run, or start one. A prompt that can't be sent goes back to the draft. */
  send(prompt: Prompt): Promise<void> {
    return this.inTurn(async () => {
      try {
        await this.attach();
        const session = this.session ?? (await this.create());
        if (session.runId && (await this.steer(session, prompt))) return;
        session.runId = (await this.request("run/start", { prompt })).runId;
      } catch (error) {
        this.updates.fire({ type: "draft", blocks: blocksOf(prompt) });
        throw error;
      } finally {
        this.announce();
      }
    });
  }

  async configure(choices: Choices): Promise<void> {
    if (this.session) await this.request("session/configure", choices);
    else this.choices = { ...this.choices, ...choices };
    this.announce();
  }

  /** One at a time, so that a replay never mixes with another session's, nor two prompts race. */
  private inTurn(step: () => Promise<void>): Promise<void> {
    const done = this.queue.then(step);
    this.queue = done.catch(() => {});
    return done;
  }

  private async enter(id: string | undefined, whole = false): Promise<void> {
    if (this.attached) await this.request("session/detach");
    this.become(id);
    if (this.link.trouble) return;
    if (id) await this.attach(whole);
    else this.learnModel().catch(() => {}); // bad config is the first run's to report
  }

  private async learnModel(): Promise<void> {
    this.usualModel = (await this.link.request("models/list")).current ?? undefined;
    this.announce();
  }

  private become(id: string | undefined): void {
    this.session = id ? new Session(id) : undefined;
    this.attached = this.earlier = false;
    void this.memory.update(STORED_AS, id);
    this.updates.fire({ type: "clear" });
    this.announce();
  }

  private async create(): Promise<Session> {
    const file = vscode.window.activeTextEditor?.document.uri;
    const folder =
      (file && vscode.workspace.getWorkspaceFolder(file)) ?? vscode.workspace.workspaceFolders?.[0];
    if (!folder) throw new Error("Open a folder first: a session works in one.");
    const made = await this.link.request("session/new", {
      cwd: folder.uri.fsPath,
      ...this.choices,
    });
    this.choices = {};
    await this.enter(made.sessionId);
    if (!this.session) throw new Error("The session was deleted.");
    return this.session;
  }

  private async attach(whole = false): Promise<void> {
    const session = this.session;
    if (!session || this.attached) return;
    const recent = !session.seq && !whole;
    try {
      const since = recent ? { lastRuns: REPLAYED_RUNS } : { afterSeq: session.seq };
      session.adopt(await this.request("session/attach", since));
    } catch (error) {
      if (!refused(error, INVALID_PARAMS)) throw error;
      return this.become(undefined); // it was deleted while we were away
    }
    if (recent) this.earlier = session.runs.length >= REPLAYED_RUNS;
    this.attached = true;
    this.announce();
  }

  /** False if the run has just ended. */
  private async steer(session: Session, prompt: Prompt): Promise<boolean> {
    try {
      await this.request("run/steer", { prompt });
    } catch (error) {
      if (refused(error, REQUEST_FAILED)) return false;
      throw error;
    }
    session.steering = [...session.steering, prompt];
    return true;
  }

  private see(event: SessionEvent): void {
    const session = this.session;
    if (event.sessionId !== session?.id) return;
    session.apply(event);
    if (event.method === "session/changed" && event.deleted) return this.become(undefined);
    this.updates.fire({ type: "event", event });
    if (event.method === "run/ended" && session.steering.length) {
      this.updates.fire({ type: "draft", blocks: session.steering.flatMap(blocksOf) });
      session.steering = [];
    }
    if (this.attached && !("delta" in event)) this.announce();
  }

  private announce(): void {
    this.updates.fire({ type: "standing", standing: this.standing });
  }
}
