// Which words differ between two texts.

// A word, a run of spaces, or any other character. Chinese and Japanese have no spaces to go by.
const TOKENS = /(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])[\p{L}\p{M}\p{N}_])+|\s+|[^]/gu;
const MOST_EDITS = 300;

/** By Myers' algorithm, a linked list of the runs that `a` and `b` share, from the last. */
function sharedRuns(a, b) {
  let reached = [];
  for (let edits = 0; edits <= MOST_EDITS; edits++) {
    const before = reached;
    reached = [];
    for (let removals = 0; removals <= edits; removals++) {
      const [removing, adding] = [before[removals - 1], before[removals]];
      const removes = removing && !(adding?.end > removing.end);
      const i = removes ? removing.end + 1 : (adding?.end ?? 0);
      const j = i + edits - 2 * removals;
      let length = 0;
      while (i + length < a.length && a[i + length] === b[j + length]) length++;
      const earlier = (removes ? removing : adding)?.run;
      const run = length ? { i, j, length, earlier } : earlier;
      if (i + length >= a.length && j + length >= b.length) return run;
      reached.push({ end: i + length, run });
    }
  }
  return sharedEnds(a, b);
}

function sharedEnds(a, b) {
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  while (start + end < most && a.at(-1 - end) === b.at(-1 - end)) end++;
  return { i: a.length - end, j: b.length - end, length: end, earlier: { i: 0, j: 0, length: start } };
}

/** Each text as its pieces. The even ones are in both texts, and the odd ones differ. */
export function comparedWords(older, newer) {
  const [a, b] = [older.match(TOKENS) ?? [], newer.match(TOKENS) ?? []];
  const runs = [];
  for (let run = sharedRuns(a, b); run; run = run.earlier) {
    // A lone space between two changed words reads better as part of one change.
    if (run.length !== 1 || a[run.i] !== " ") runs.unshift(run);
  }
  function pieces(tokens, start) {
    const cuts = [0, 0, ...runs.flatMap((run) => [run[start], run[start] + run.length])];
    return cuts.map((cut, at) => tokens.slice(cut, cuts[at + 1]).join(""));
  }
  return [pieces(a, "i"), pieces(b, "j")];
}
