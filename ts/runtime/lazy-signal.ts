/** An AbortController that is made only if its signal is read, which most hooks and tools never do. */
export class LazySignal {
  #controller: AbortController | undefined
  reason: Error | undefined

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController()
      if (this.reason) this.#controller.abort(this.reason)
    }
    return this.#controller.signal
  }

  abort(reason: Error): void {
    this.reason ??= reason
    this.#controller?.abort(reason)
  }
}
