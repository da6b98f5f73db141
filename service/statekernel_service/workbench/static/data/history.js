// The timeline's rows, newest first. Both sources read only the pages that are looked at, and
// keep a short summary of each commit in place of its payload and patch. Their `events` are the
// names seen so far, among them the kernel's own, which no definition lists.
import { get } from "./api.js";
import { brief } from "./format.js";
import { printJson } from "./values.js";

const PAGE = 100;
const SEARCH_PAGE = 1000;
const MOST_KEPT = 5000;
const SUMMARY_BYTES = 1000;

function rowOf({ revision, kind, event, actor, by, committed_at, payload, omitted }) {
  const summary = omitted?.payload?.text ?? (payload === null ? "" : brief(payload));
  return { revision, kind, event, actor, by, at: committed_at, summary };
}

/** Every commit. A row's place follows from its revision, so any part can be shown at once. */
export class AllCommits {
  #rows = new Map();
  events = new Set();

  /** The list starts at `top`, which moves to the head once the commits up to it are read. */
  constructor(path, top) {
    Object.assign(this, { path, top });
  }

  within(head, oldest) {
    const { top } = this;
    return {
      done: true,
      count: Math.max(0, top - oldest),
      newer: top,
      revisionAt: (index) => top - index,
      indexOf: (revision) => top - (revision ?? top),
      rowAt: (index) => this.#rows.get(top - index),
      /** A function that reads more for these rows, if any is needed. */
      next: (first, last) => {
        let revision = top - first;
        const lowest = Math.max(top - last, oldest + 1);
        while (revision >= lowest && this.#rows.has(revision)) revision--;
        if (revision >= lowest) return () => this.#read(revision, PAGE);
        return head > Math.max(top, oldest) ? () => this.#read(head, Math.min(PAGE, head - top)) : undefined;
      },
    };
  }

  async #read(newest, limit) {
    const asked = { before: newest + 1, limit, newest_first: true, clip: SUMMARY_BYTES };
    const { changes } = await get(`${this.path}/changes`, asked);
    if (changes[0]?.revision !== newest) throw new Error(`Revision ${newest} is not kept.`);
    this.top = Math.max(this.top, newest);
    for (const change of changes) {
      this.events.add(change.event ?? "");
      this.#rows.set(change.revision, rowOf(change));
      if (this.#rows.size > MOST_KEPT) this.#rows.delete(this.#rows.keys().next().value);
    }
  }
}

/** The commits that pass the filters, searched backwards for as far as the list is scrolled. */
export class MatchingCommits {
  #newer = [];
  #older = [];
  events = new Set();

  /** The commits after `bottom` and up to `top` have been searched. */
  constructor(path, top, filters) {
    Object.assign(this, { path, top, bottom: top, filters });
  }

  #matches(change) {
    const { event, kind, actor, by, text } = this.filters;
    const has = (whole, part) => whole.toLowerCase().includes(part.toLowerCase());
    // In JSON, a string's quotes and backslashes are escaped.
    const inJson = (json) => has(json, text) || has(json, printJson(text).slice(1, -1));
    return (
      (!event || change.event === event) &&
      (!kind || change.kind === kind) &&
      (!actor || has(change.actor, actor)) &&
      (!by || has(change.by ?? "", by)) &&
      (!text || inJson(printJson([change.event, change.key, change.payload, change.patch])))
    );
  }

  within(head, oldest) {
    // `oldest` rises with a prune and may fall with a restore, so nothing found is thrown away.
    const newer = this.#newer.length;
    const rowAt = (index) => this.#newer[newer - 1 - index] ?? this.#older[index - newer];
    let count = newer + this.#older.length;
    while (count && rowAt(count - 1).revision <= oldest) count--;
    const done = this.bottom <= oldest;
    return {
      done,
      count,
      newer,
      rowAt,
      searched: this.top - this.bottom,
      revisionAt: (index) => rowAt(index)?.revision,
      indexOf: (revision = head) =>
        [...this.#newer.toReversed(), ...this.#older].findIndex((row) => row.revision === revision),
      next: (_first, last) => {
        if (!done && last >= count - 1) return () => this.#searchOlder();
        return head > this.top ? () => this.#searchNewer() : undefined;
      },
    };
  }

  async #searchOlder() {
    const { changes } = await this.#search({ before: this.bottom + 1, newest_first: true }, this.#older);
    this.bottom = changes.length ? changes.at(-1).revision - 1 : 0;
  }

  async #searchNewer() {
    try {
      this.top = Number.parseInt((await this.#search({ after: this.top }, this.#newer)).cursor);
    } catch (error) {
      if (error.code !== "revision-pruned") throw error;
      this.top = error.oldest;
    }
  }

  /** Reads a page, and adds its matches to `rows`. */
  async #search(range, rows) {
    const { text, touching } = this.filters;
    const asked = { ...range, limit: SEARCH_PAGE, path: touching, clip: text ? undefined : SUMMARY_BYTES };
    const page = await get(`${this.path}/changes`, asked);
    rows.push(...page.changes.filter((change) => this.#matches(change)).map(rowOf));
    for (const change of page.changes) this.events.add(change.event ?? "");
    return page;
  }
}
