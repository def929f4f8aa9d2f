export interface Deferred<T> {
  promise: Promise<T>
  resolve(value: T | PromiseLike<T>): void
  reject(error: unknown): void
}

/** Marks a promise as handled, so that a rejection which nobody awaits crashes nothing. */
export function quiet<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {})
  return promise
}

export function deferred<T>(): Deferred<T> {
  const parts = {} as Deferred<T>
  parts.promise = quiet(new Promise((resolve, reject) => Object.assign(parts, { resolve, reject })))
  return parts
}
