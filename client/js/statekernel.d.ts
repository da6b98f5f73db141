/** An integer beyond `Number.MAX_SAFE_INTEGER` is a `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/** A snapshot's state is frozen all the way down. */
export type Frozen<T> = T extends object ? { readonly [K in keyof T]: Frozen<T[K]> } : T;

/** A revision, or a cursor such as `12-9f86d081884c7d65`. */
export type Position = number | string;

export type Operation =
  | { op: "add" | "replace"; path: string; value: unknown }
  | { op: "remove"; path: string };

export interface Revision<State> {
  revision: number;
  version: number;
  cursor: string;
  state: State;
}

/**
 * There is no state until the first arrives, nor soon after the store's last listener leaves.
 * While `connected` is false, the last state stays and `error` says why.
 */
export type Snapshot<State> = Readonly<
  { connected: boolean; error: StateError | undefined } & (
    | Revision<Frozen<State>>
    | { revision: undefined; version: undefined; cursor: undefined; state: undefined }
  )
>;

export interface Answer<Value = unknown> {
  revision: number;
  cursor: string;
  value: Value;
}

/** While `connected` is false, the last answer stays, if there was one, and `error` says why. */
export type QuerySnapshot<Value = unknown> = Readonly<
  | (Answer<Frozen<Value>> & { connected: true; error: undefined })
  | (Partial<Answer<Frozen<Value>>> & { connected: false; error: StateError })
>;

/** `reason` is set in the one call that finds the cursor before it gone from the history. */
export type HeadSnapshot = Readonly<
  | { revision: number; cursor: string; reason?: string; connected: true; error: undefined }
  | { revision?: number; cursor?: string; reason?: undefined; connected: false; error: StateError }
>;

/** The types of one query's arguments and of its value. */
export interface Query {
  args: object;
  result: unknown;
}

export interface Receipt<Reply = unknown> {
  revision: number;
  cursor: string;
  replayed: boolean;
  skipped: boolean;
  reply: Reply;
}

/** One commit. `event` is null for one that no event made, such as a reset. */
export type Change<Events = Record<string, unknown>> = {
  revision: number;
  cursor: string;
  version: number;
  kind: string;
  patch: Operation[];
  key: string | null;
  actor: string;
  /** Who says that they made it. */
  by: string | null;
  committed_at: string;
} & (
  | { [Name in keyof Events]: { event: Name; payload: Events[Name] } }[keyof Events]
  | { event: null; payload: unknown }
);

export interface Page<Events = Record<string, unknown>> {
  changes: Change<Events>[];
  head: number;
  cursor: string;
}

export interface Resync {
  reason: string;
  revision: number;
  cursor: string;
}

export interface Abortable {
  signal?: AbortSignal;
}

export interface ReadOptions extends Abortable {
  revision?: Position;
}

export interface ChangesOptions extends Abortable {
  after?: Position;
  before?: Position;
  limit?: number;
  newestFirst?: boolean;
  /** Only the commits that changed something at, under or above this JSON pointer. */
  path?: string;
}

export interface DispatchOptions {
  key?: string;
  expectedRevision?: Position;
  /** Seconds for all attempts together; 10 by default. */
  timeout?: number;
  /** Recorded as who made the commit: at most 128 printable characters. */
  by?: string;
}

export type Unsubscribe = () => void;

/** `Events` maps each event's name to its payload, and `Queries` each query's name to a `Query`. */
export interface Store<
  State = unknown,
  Events = Record<string, unknown>,
  Queries extends Record<keyof Queries, Query> = Record<string, Query>,
> {
  read<Part = unknown>(options: ReadOptions & { pointer: string }): Promise<Revision<Part>>;
  read(options?: ReadOptions): Promise<Revision<State>>;
  changes(options?: ChangesOptions): Promise<Page<Events>>;
  /**
   * Without a `key` it is given a random one, and is sent again under that key until `timeout`.
   * If an attempt may have been committed, the error is `outcome-unknown` and has the `key`.
   * A browser does not say whether a failed request was sent, so there a worker that is down gives that too.
   */
  dispatch<Name extends keyof Events & string>(
    event: Name,
    ...rest: {} extends Events[Name]
      ? [payload?: Events[Name], options?: DispatchOptions]
      : [payload: Events[Name], options?: DispatchOptions]
  ): Promise<Receipt>;
  query<Name extends keyof Queries & string>(
    name: Name,
    ...rest: {} extends Queries[Name]["args"]
      ? [args?: Queries[Name]["args"], options?: ReadOptions]
      : [args: Queries[Name]["args"], options?: ReadOptions]
  ): Promise<Answer<Queries[Name]["result"]>>;
  /** Called with the first answer, and then whenever the value or the connection changes. */
  watchQuery<Name extends keyof Queries & string>(
    name: Name,
    args: Queries[Name]["args"],
    listener: (snapshot: QuerySnapshot<Queries[Name]["result"]>) => void,
  ): Unsubscribe;
  /** Called at once, and whenever the head or the connection changes. It downloads no state. */
  watchHead(listener: (head: HeadSnapshot) => void): Unsubscribe;
  getSnapshot(): Snapshot<State>;
  /** Commits that arrive together make one snapshot, at most one every 16 ms. Unchanged parts are shared. */
  subscribe(listener: (snapshot: Snapshot<State>) => void): Unsubscribe;
  /** Called for each commit once and in order, after the snapshot that holds it. */
  onChange(listener: (change: Change<Events>) => void): Unsubscribe;
  /** Called when the state was replaced whole, so that `onChange` has missed commits. */
  onResync(listener: (resync: Resync) => void): Unsubscribe;
}

/** It reconnects by itself. Up to 1,000 stores with listeners and watched queries share its one stream. */
export interface Client {
  /** The same names give the same store. */
  store<
    State = unknown,
    Events = Record<string, unknown>,
    Queries extends Record<keyof Queries, Query> = Record<string, Query>,
  >(
    state: string,
    instance: string,
  ): Store<State, Events, Queries>;
  /** The answer of any JSON route. It is sent once. */
  request<Body = unknown>(
    method: string,
    path: string,
    body?: unknown,
    options?: Abortable,
  ): Promise<Body>;
  /** Opens the stream again now, without waiting out a pause. */
  reconnect(): void;
}

/** One member of the `States` that `statekernel types` writes. */
export interface Definition {
  state: unknown;
  events: object;
  queries: { [name: string]: Query };
}

/** The store of one of those, as in `StoreOf<States["acme.board"]>`. */
export type StoreOf<Of extends Definition> = Store<Of["state"], Of["events"], Of["queries"]>;

/** A client whose stores take their types from their state's name. */
export interface TypedClient<States extends Record<keyof States, Definition>> extends Omit<Client, "store"> {
  store<Name extends keyof States & string>(state: Name, instance: string): StoreOf<States[Name]>;
}

export interface ConnectOptions {
  /**
   * In Node, find this app's local worker and its token: `acme` for the state `acme.board`.
   * `url` and `token` come first, then STATEKERNEL_URL and STATEKERNEL_TOKEN. The lookup is made for
   * each request and runs `flock` on Linux, so give a busy server `url` and `token` instead.
   */
  app?: string;
  /** By default the worker that served the module, or else the page's origin. A page may give a path. */
  url?: string | URL;
  /** By default the page's cookie is used. */
  token?: string;
  /** Reads each answer and streamed event; `parseJson` by default. */
  parse?: (text: string) => unknown;
  /** Seconds without a byte after which the stream, or a store's read, counts as dead; 40 by default. */
  silence?: number;
}

/** The worker's problem, or `unavailable` if there was no answer. An aborted call rejects with its signal's reason. */
export class StateError extends Error {
  constructor(code: string, status: number, message: string, members?: object);
  readonly code: string;
  readonly status: number;
  readonly key?: string | null;
  readonly head?: number;
  readonly cursor?: string;
  readonly oldest?: number;
  readonly path?: string;
  readonly budget?: string;
  readonly limit?: number;
  readonly data?: Json;
}

export function connect(options?: ConnectOptions): Client;
export function connect<States extends Record<keyof States, Definition>>(
  options?: ConnectOptions,
): TypedClient<States>;
// Once more, as `ReturnType<typeof connect>` is that of the last.
export function connect(options?: ConnectOptions): Client;

/** The headers with which a page's own `fetch` to its worker uses the session. */
export function sessionHeaders(): Record<string, string>;

/** `JSON.parse`, except that an integer beyond `Number.MAX_SAFE_INTEGER` is a `bigint`. */
export function parseJson(text: string): unknown;

/** `JSON.stringify`, except that it writes a `bigint`, and throws for a Map, a Set, NaN or Infinity. */
export function printJson(value: unknown, indent?: number | string): string;

/** A new value, which shares the unchanged parts of `state`. */
export function applyPatch<State>(state: State, patch: Iterable<Operation>): State;
