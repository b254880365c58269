/** The chat's page: lays its parts out, and hands each what the extension sends. */

import type { ToView } from "../messages";
import { Cards } from "./cards";
import { Composer } from "./composer";
import { button, element, fill, host } from "./dom";
import { Scroller } from "./scroller";
import { promptBox, Transcript } from "./transcript";

const WELCOME =
  "Ask for a change, or about this workspace. treadle sees your unsaved files and their " +
  "problems. To attach some code, select it and choose Add Selection to Chat.";

let transcript = new Transcript();
const earlier = button("Show earlier runs", "link", { type: "earlier" });
const steering = element("div", "steering");
const working = element("p", "note working", "Working…");
const page = element(
  "div",
  "page",
  earlier,
  transcript.root,
  element("p", "welcome dim", WELCOME),
  steering,
  working,
);
const scroller = new Scroller(page);
const cards = new Cards();
const composer = new Composer(() => scroller.follow());
earlier.hidden = working.hidden = true;
document.body.append(scroller.root, cards.root, composer.root);

function receive(message: ToView): void {
  switch (message.type) {
    case "event":
      return transcript.see(message.event);
    case "clear": {
      const old = transcript;
      transcript = new Transcript();
      old.root.replaceWith(transcript.root);
      return scroller.follow();
    }
    case "draft":
      return composer.add(message.blocks);
    case "focus":
      return composer.focus();
    case "standing": {
      const { standing } = message;
      earlier.hidden = !standing.earlier;
      working.hidden =
        !standing.running || standing.questions.length > 0 || standing.gate !== undefined;
      fill(steering, ...standing.steering.map(promptBox));
      cards.show(standing);
      return composer.show(standing);
    }
  }
}

window.addEventListener("message", ({ data }: MessageEvent<ToView[]>) => {
  data.forEach(receive);
  transcript.draw();
});
window.addEventListener("focus", () => {
  if (document.activeElement === document.body) composer.focus();
});
host.postMessage({ type: "ready" });
