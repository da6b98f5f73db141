// The timeline's rows, newest first. Both sources read only the pages that are looked at, and
// keep a short summary of each commit in place of its payload and patch. Their `events` are the
// names seen so far, among them the kernel's own, which no definition lists.
import { brief } from "./format.js";
import { printJson } from "./values.js";

const PAGE = 100;
const SEARCH_PAGE = 1000;
const MOST_KEPT = 5000;

function rowOf({ revision, kind, event, actor, committed_at, payload }) {
  const summary = payload === null ? "" : brief(payload);
  return { revision, kind, event, actor, at: committed_at, summary };
}

async function pageFrom(store, newest, limit) {
  const { changes } = await store.changes({ before: newest + 1, limit, newestFirst: true });
  if (changes[0]?.revision !== newest) throw new Error(`Revision ${newest} is not kept.`);
  return changes;
}

/** Every commit. A row's place follows from its revision, so any part can be shown at once. */
export class AllCommits {
  #rows = new Map();
  events = new Set();

  constructor(store) {
    this.store = store;
  }

  add(change) {
    this.events.add(change.event ?? "");
    this.#rows.set(change.revision, rowOf(change));
    if (this.#rows.size > MOST_KEPT) this.#rows.delete(this.#rows.keys().next().value);
  }

  within(head, oldest) {
    return {
      done: true,
      count: Math.max(0, head - oldest),
      newer: head,
      revisionAt: (index) => head - index,
      indexOf: (revision) => head - revision,
      rowAt: (index) => this.#rows.get(head - index),
      /** A function that reads more for these rows, if any is needed. */
      next: (first, last) => {
        let revision = head - first;
        const lowest = Math.max(head - last, oldest + 1);
        while (revision >= lowest && this.#rows.has(revision)) revision--;
        return revision < lowest ? undefined : () => this.#read(revision);
      },
    };
  }

  async #read(newest) {
    for (const change of await pageFrom(this.store, newest, PAGE)) this.add(change);
  }
}

/** The commits that pass the filters, searched backwards for as far as the list is scrolled. */
export class MatchingCommits {
  #newer = [];
  #older = [];
  events = new Set();
  searched = 0;

  constructor(store, filters) {
    Object.assign(this, { store, filters });
  }

  #matches(change) {
    const { event, kind, actor, text } = this.filters;
    const has = (whole, part) => whole.toLowerCase().includes(part.toLowerCase());
    const searchable = [change.event, change.key, change.payload, change.patch];
    return (
      (!event || change.event === event) &&
      (!kind || change.kind === kind) &&
      (!actor || has(change.actor, actor)) &&
      (!text || has(printJson(searchable), text))
    );
  }

  add(change) {
    this.start ??= change.revision - 1;
    if (change.revision > this.start && this.#matches(change)) this.#newer.push(rowOf(change));
  }

  within(_head, oldest) {
    // `oldest` rises with a prune and may fall with a restore, so nothing found is thrown away.
    const newer = this.#newer.length;
    const rowAt = (index) => this.#newer[newer - 1 - index] ?? this.#older[index - newer];
    let count = newer + this.#older.length;
    while (count && rowAt(count - 1).revision <= oldest) count--;
    const done = this.start - this.searched <= oldest;
    return {
      done,
      count,
      newer,
      rowAt,
      revisionAt: (index) => rowAt(index)?.revision,
      indexOf: (revision) =>
        [...this.#newer.toReversed(), ...this.#older].findIndex((row) => row.revision === revision),
      next: (_first, last) => (done || last < count - 1 ? undefined : () => this.#search(oldest)),
    };
  }

  async #search(oldest) {
    // The search starts where the stream's commits do, so that none is missed or listed twice.
    this.start ??= this.store.getSnapshot().revision;
    const newest = this.start - this.searched;
    const changes = newest > oldest ? await pageFrom(this.store, newest, SEARCH_PAGE) : [];
    this.#older.push(...changes.filter((change) => this.#matches(change)).map(rowOf));
    for (const change of changes) this.events.add(change.event ?? "");
    this.searched += changes.length;
  }
}
