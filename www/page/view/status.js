// What is going on, in words.

import { WebcclError } from "webccl";
import { find, html } from "./dom.js";

const EVENTS_KEPT = 8;

/** @type {(mood: "waiting" | "running" | "done" | "failed", headline: string, detail?: string) => void} */
export function showStatus(mood, headline, detail = "") {
  find("#status").dataset.mood = mood;
  find("#headline").textContent = headline;
  find("#detail").textContent = detail;
}

/** @type {(text: string, isBad?: boolean) => void} */
export function logEvent(text, isBad = false) {
  const [list, now] = [find("#events ol"), new Date().toLocaleTimeString([], { hourCycle: "h23" })];
  list.prepend(html("li", {}, html("time", {}, now), html("span", { class: isBad ? "bad" : "" }, text)));
  list.children[EVENTS_KEPT]?.remove();
  find("#events").hidden = false;
}

/** @type {(error: unknown, roster?: readonly import("webccl").Member[]) => string} */
export function explain(error, roster = []) {
  if (!(error instanceof WebcclError)) return "This tab could not do its part.";
  const name = roster[error.rank ?? -1]?.name;
  const culprit = name ? `“${name}” (rank ${error.rank})` : `Rank ${error.rank}`;
  /** @type {Partial<Record<WebcclError["kind"], string>>} */
  const sentences = {
    Setup: "This tab could not join.",
    RankLost: `${culprit} was closed or stopped answering.`,
    RankFailed: `${culprit} could not do its part.`,
    ClosedEarly: `${culprit} left too soon.`,
    LinkLost: "The link between two ranks broke.",
    HubLost: "The hub has stopped, or cannot be reached.",
    Deadline: "A rank took too long.",
    Dropped: "The others went on without this tab.",
    TooFew: "Too few ranks are left.",
    Mismatch: "The ranks are running different programs.",
  };
  return sentences[error.kind] ?? "The group has failed.";
}
