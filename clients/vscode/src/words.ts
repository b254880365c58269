/** Words for what happens in a session, shared by the status bar, the pickers and the chat. */

import type { Block, Hint, Outcome, Prompt } from "./protocol";

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function dollars(amount: number): string {
  return `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;
}

/** The parts that are present, on one line. */
export function joined(...parts: (string | false | null | undefined)[]): string {
  return parts.filter(Boolean).join(" · ");
}

export function hintText({ estimate, candidate, stage, reason }: Hint): string {
  if (estimate) {
    const price = estimate.costUsd === null ? "price unknown" : dollars(estimate.costUsd);
    return `about ${count(estimate.inputTokens, "token")} in, ${price}`;
  }
  if (candidate) {
    const { files, additions, deletions } = candidate;
    return `${count(files.length, "file")} to check, +${additions} -${deletions}`;
  }
  return `${stage}: ${reason}`;
}

export function outcomeText({ status, reason, verified, turns, usage }: Outcome): string {
  return joined(
    reason ? `${status} (${reason})` : status,
    verified && "verified",
    turns > 0 && count(usage.inputTokens + usage.outputTokens, "token"),
    usage.costUsd !== null && dollars(usage.costUsd),
  );
}

export function blocksOf(prompt: Prompt): Block[] {
  return typeof prompt === "string" ? [{ type: "text", text: prompt }] : prompt;
}

/** A block's text, or the name of what it attaches. */
export function blockText(block: Block): string {
  switch (block.type) {
    case "text":
      return block.text;
    case "resource":
      return unescaped(block.resource.uri.split("/").at(-1) ?? "");
    case "resource_link":
      return block.name;
    case "image":
      return "[image]";
  }
}

function unescaped(name: string): string {
  try {
    return decodeURIComponent(name);
  } catch {
    return name; // another client's URI, with a bare percent sign
  }
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
