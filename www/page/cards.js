// The first call of `webccl demo` and `webccl bench`, in which each rank says what it is. The other side is
// the command's cards.rs.

import { showInvitation } from "./view/invite.js";

const CARD_BYTES = 512;

/**
 * @typedef {object} Card
 * @property {string} program "demo", "bench", or for this page "page"
 * @property {string} adapter
 * @property {string} invitation the link for other devices, if the rank knows one
 */

/** @type {(group: import("webccl").Group) => Promise<Card[]>} */
export async function exchangeCards(group) {
  const cards = new Uint8Array(group.size * CARD_BYTES);
  const cardOf = (/** @type {number} */ rank) => cards.subarray(rank * CARD_BYTES, (rank + 1) * CARD_BYTES);
  new TextEncoder().encodeInto(`page\0${group.adapter}`, cardOf(group.rank));
  await group.allGather(cards);
  const all = Array.from({ length: group.size }, (_, rank) => {
    const [program, adapter = "", invitation = ""] = new TextDecoder().decode(cardOf(rank)).split("\0");
    return { program, adapter, invitation };
  });
  showInvitation(all[0].invitation);
  return all;
}
