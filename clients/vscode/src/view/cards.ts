/** What needs the person's attention, above the place where they type. */

import type { Standing } from "../messages";
import type { Decision, Question } from "../protocol";
import { button, element, fill, host, undisguised } from "./dom";

/** A double click must not answer the next question too. */
const ARMING_MS = 300;

export class Cards {
  readonly root = element("div");
  private shown = "";

  show({ trouble, questions, gate }: Standing): void {
    const [question] = questions;
    const now = JSON.stringify([trouble, question?.permissionId, gate]);
    if (now === this.shown) return;
    this.shown = now;
    fill(
      this.root,
      !!trouble && troubleCard(trouble),
      question && questionCard(question),
      gate !== undefined && gateCard(gate),
    );
  }
}

function card(kind: string, ...children: (HTMLElement | false)[]): HTMLElement {
  return Object.assign(element("div", `card ${kind}`, ...children), { role: "alert" });
}

function troubleCard(trouble: string): HTMLElement {
  const retry = button("Reconnect", "", { type: "button", name: "reconnect" });
  const settings = button("Settings", "secondary", { type: "button", name: "settings" });
  return card("trouble", element("div", "text", trouble), element("div", "row", retry, settings));
}

function gateCard(hint: string): HTMLElement {
  const proceed = button("Proceed", "", { type: "proceed" });
  const text = element("div", "text", `The run waits before its next stage: ${hint}`);
  return card("gate", text, element("div", "row", proceed));
}

function questionCard(question: Question): HTMLElement {
  const { permissionId, title, rule, changes } = question;
  const reason = element("input");
  reason.placeholder = reason.ariaLabel = "Or deny, and say what to do instead";

  function answer(decision: Decision): void {
    const message = (decision === "deny" && reason.value.trim()) || undefined;
    host.postMessage({ type: "answer", answer: { permissionId, decision, message } });
  }
  function choice(label: string, className: string, decision: Decision): HTMLElement {
    const made = button(label, className, () => answer(decision));
    made.disabled = true;
    setTimeout(() => (made.disabled = false), ARMING_MS);
    return made;
  }
  reason.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) answer("deny");
  };

  // Whatever the title and the diff leave out is spelled out.
  const unsaid = Object.entries(changes ? {} : question.arguments)
    .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)])
    .filter(([, value]) => !title.endsWith(` ${value}`))
    .map(([name, value]) => `${name}: ${value}`);
  return card(
    "question",
    element("div", "text title", undisguised(title)),
    unsaid.length > 0 && element("pre", "text", undisguised(unsaid.join("\n"))),
    element(
      "div",
      "row",
      choice("Allow", "", "allow-once"),
      !!rule && choice("Always", "secondary", "allow-always"),
      choice("Deny", "secondary", "deny"),
      !!changes?.length && button("Show diff", "link", { type: "review" }),
    ),
    !!rule && element("div", "text note", `Always allows ${undisguised(rule)} in this session.`),
    reason,
  );
}
