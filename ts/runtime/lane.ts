/** Runs a run's hooks one after another. A task that returns a promise holds up those behind it. */
export class Lane {
  readonly #tasks: (() => PromiseLike<unknown> | undefined)[] = []
  #isRunning = false
  #awaited: PromiseLike<unknown> | undefined
  #isPatient = true

  /** `task` must not throw, nor its promise reject. */
  push(task: () => PromiseLike<unknown> | undefined): void {
    this.#tasks.push(task)
    this.#run()
  }

  /** From now on no promise is waited for, so that a hung hook cannot hold a cancelled run. */
  stopWaiting(): void {
    this.#isPatient = false
    this.#awaited = undefined
    this.#run()
  }

  #run(): void {
    if (this.#isRunning) return
    this.#isRunning = true
    while (!this.#awaited && this.#tasks.length > 0) {
      const pending = this.#tasks.shift()?.()
      if (!pending || !this.#isPatient) continue
      this.#awaited = pending
      pending.then(() => {
        this.#awaited = undefined
        this.#run()
      })
    }
    this.#isRunning = false
  }
}
