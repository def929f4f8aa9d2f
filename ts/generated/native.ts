// Generated from the Rust code by `npm run generate`. Do not edit.

export declare class NativeAgent {
  private brand
  constructor(store: NativeStore)
  /** `start` is the JSON of a `Start`. The run's events are delivered to `target`. */
  start(target: number, start: string, config: NativeRunConfig): NativeRun
  /** `op` is the JSON of a `SessionOp`. */
  sessions(target: number, op: string): void
  /** As `sessions`, for an op that may wait for days. It is abandoned when the job is closed. */
  watch(target: number, op: string): NativeJob
  /** Delivers the session's `Obstacle`s to `target`, or null unless it has an unfinished run of this agent. */
  obstacles(target: number, sessionId: string, config: NativeRunConfig): void
  follow(sessionId: string, after: number): NativeFollower
}

export declare class NativeEndpoint {
  private brand
  constructor(handle: number, config: string)
}

export declare class NativeEvaluator {
  private brand
  constructor()
  record(sample: string): void
  stats(): string
  report(): string
  reset(): void
}

export declare class NativeFollower {
  private brand
  /** Delivers a `SkippedLog` to `target`, or null if the follower stays where it is. */
  skipForInput(target: number, messageId: string, requestId: string): void
  /** Delivers the next `TrajectoryPage` to `target`, once there is one. Unless it `waits`, the page may be empty. */
  next(target: number, waits: boolean): void
  /** Ends a read that waits. It also frees the session's state, which V8 would leave until a full collection. */
  close(): void
}

/** Each Node environment, be it the main thread or a worker, has one host. */
export declare class NativeHost {
  private brand
  /** `drain` is called when the outbox has something to take. It must not throw. */
  constructor(drain: () => void)
  /** Takes the oldest batch of the outbox, which is a JSON array of `Delivery`. */
  take(): string | null
  /** Returns true if the outbox is empty, and `drain` will be called for what comes next. Otherwise take again. */
  rearm(): boolean
  keepAlive(alive: boolean): void
  /** Replies to a `StoreRequest` with the JSON of `{ Ok: value }` or `{ Err: error }`. */
  replyToStoreRequest(id: number, json: string): void
}

export declare class NativeJob {
  private brand
  close(): void
}

export declare class NativeMessages {
  private brand
  json(): string
}

export declare class NativeRun {
  private brand
  /** `command` is the JSON of a `Command`, and `what` names it in an error. Returns false if the run refuses it. */
  send(what: string, command: string): boolean
  reconfigure(config: NativeRunConfig): void
  /** Gives at least the messages that the mirror has skipped. They outlast the run. */
  olderMessages(): NativeMessages | null
  /** Frees the run's memory, which V8 does not count and would leave until its next full collection. */
  close(): void
}

export declare class NativeRunConfig {
  private brand
  constructor(setup: string, tools: Array<NativeTool>, endpoints: Array<NativeEndpoint>)
}

export declare class NativeStore {
  private brand
  static memory(host: NativeHost, maxSessions: number): NativeStore
  static sqlite(host: NativeHost, path: string, leaseMs: number, create: boolean): NativeStore
  static bridged(host: NativeHost, handle: number, pollMs: number, lacks: Array<string>): NativeStore
  /** `call` is the JSON of a `StoreCall`. */
  call(target: number, call: string): void
  /** Counts the open waits that would be lost with the process. */
  waitsAtRisk(): number
  /** Only a SQLite store has a file to copy. `path` is absolute. */
  backup(target: number, path: string): void
  close(): void
}

export declare class NativeTool {
  private brand
  constructor(config: string)
}

export declare class NativeWorker {
  private brand
  /** `policy` is the JSON of a `WorkPolicy`. */
  constructor(store: NativeStore, policy: string)
  /** Delivers the next `WorkBatch` to `target`, once there is one or the worker is stopped. */
  next(target: number): void
  /** `error` is the JSON of the `ErrorData` that kept the run from starting, if one did. */
  handBack(target: number, claim: number, error?: string | undefined | null): void
  stop(): void
}

/** `json` is the elicitation's payload and the decision. */
export declare function checkContent(waitId: string, json: string): void

/** `json` is the wait's kind and the decision. */
export declare function checkDecision(what: string, json: string): void

/** `json` is the reply and the messages of `gotoReasoning`. */
export declare function checkGoto(json: string): void

export declare function checkSchema(what: string, schema: string): void

/** Reads another SDK's failed model call by our own table, and gives the error as JSON. */
export declare function classifyFailure(json: string): string

export declare function digestRun(store: NativeStore, target: number, sessionId: string, runId: string, upto: number): void

/** Whether these entries of `disallowedTools` match one of `tools`, or a built-in tool that can be disallowed. */
export declare function disallowsAny(entries: Array<string>, tools: Array<string>): boolean

export declare function fileName(id: string): string

/** This blocks on the disk, since an agent's constructor is synchronous. */
export declare function findSkills(dirs: Array<string>): string

export declare function isGeneratedSessionId(id: string): boolean

/** Says whether a server's reason for ending a reply is one that we can read. */
export declare function knowsEnding(reason: string): boolean

/** This blocks on the disk, since `registerFromDirectory` is synchronous. */
export declare function loadDefinitions(dir: string, taken: Array<string>): string

export declare function newRunId(): string

export declare function newSessionId(): string

export declare function notes(host: NativeHost, target: number, op: string): void

export declare function readSkill(host: NativeHost, target: number, skill: string, file?: string | undefined | null): void

/** Gives what to tell a model whose arguments hold an integer that `JSON.parse` would round. */
export declare function roundingError(json: string): string | null

/** `stores` has the store of each of the file's sessions. Those that are gone are left out, unless all are. */
export declare function writeTrace(host: NativeHost, target: number, file: string, stores: Array<NativeStore>): void
