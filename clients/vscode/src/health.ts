/** The daemon's own checks of config, model, plugins and journal, in an output channel. */

import * as vscode from "vscode";
import type { Link } from "./link";
import { reasonOf } from "./words";

export async function checkHealth(link: Link, output: vscode.OutputChannel): Promise<void> {
  const line = (ok: boolean, text: string) => output.appendLine(`${ok ? "ok  " : "FAIL"} ${text}`);
  output.clear();
  output.show(true);
  try {
    const { version, pid } = await link.request("daemon/status");
    line(true, `connection: treadle ${version}, pid ${pid}`);
    const { checks } = await link.request("daemon/doctor");
    for (const { ok, name, detail } of checks) line(ok, `${name}: ${detail}`);
  } catch (error) {
    line(false, `connection: ${reasonOf(error)}`);
  }
}
