// Drains the one ordered outbox. It never awaits, and takes at most two batches in a turn of the event loop.
import { setImmediate } from 'node:timers'
import type { Delivery, RunOutput } from '../../generated/protocol.js'
import { describe, toError, warn } from '../../util/errors.js'
import { addon, type NativeHost, native, newHandle } from './addon.js'
import { serveStore } from './store-bridge.js'

export interface Receiver {
  /** Takes outputs with `nextOutput` until it gives none. */
  receive(): void
}

type JobResult = Extract<Delivery, { result: unknown }>['result']

/** Jobs, and the runs in `strong`, keep the process alive. The runs in `weak` are kept only by their agents. */
const jobs = new Map<number, { settle(result: JobResult): void; owner?: object }>()
const strong = new Map<number, Receiver>()
const weak = new Map<number, WeakRef<Receiver>>()
const collected = new FinalizationRegistry<number>((target) => weak.delete(target))

let nativeHost: NativeHost | undefined
let isKeptAlive = false
/** These hold what is left of the current batch and of its current delivery, in reverse, so that `pop` takes the next. */
let deliveries: Delivery[] = []
let outputs: RunOutput[] = []
let outputsTarget = 0
let isDraining = false
let isPaused = false
const postponed: (() => void)[] = []

export function host(): NativeHost {
  nativeHost ??= new addon.NativeHost(drain)
  return nativeHost
}

export function addStrong(target: number, receiver: Receiver): void {
  strong.set(target, receiver)
  if (weak.delete(target)) collected.unregister(receiver)
  updateKeepAlive()
}

export function addWeak(target: number, receiver: Receiver): void {
  remove(target)
  weak.set(target, new WeakRef(receiver))
  collected.register(receiver, target, receiver)
}

export function isStrong(target: number): boolean {
  return strong.has(target)
}

export function remove(target: number): void {
  jobs.delete(target)
  strong.delete(target)
  weak.delete(target)
  updateKeepAlive()
}

function updateKeepAlive(): void {
  const hasWork = jobs.size + strong.size > 0
  if (hasWork !== isKeptAlive) host().keepAlive(hasWork)
  isKeptAlive = hasWork
}

/** Starts work in Rust that gives one result. `owner` is not collected until then. */
export function job<T>(start: (target: number) => void, owner?: object, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const target = newHandle()
    native(() => start(target))
    const abort = (): void => {
      remove(target)
      reject(signal?.reason)
    }
    const settle = (result: JobResult): void => {
      remove(target)
      signal?.removeEventListener('abort', abort)
      if ('Ok' in result) resolve(result.Ok as T)
      else reject(toError(result.Err))
    }
    signal?.addEventListener('abort', abort, { once: true })
    jobs.set(target, { settle, owner })
    updateKeepAlive()
  })
}

/** Lets promises run before the next event, so that code which awaited this event can listen for that one. */
export function pauseDrain(): void {
  isPaused = isDraining
}

export function isDrainPaused(): boolean {
  return isPaused
}

/** Does `step` first after the pause. It is for the later events of an output that gives several. */
export function postpone(step: () => void): void {
  postponed.push(step)
}

/** Gives the receiver's next output, unless it has no more or the drain is paused. */
export function nextOutput(): RunOutput | undefined {
  return isPaused ? undefined : outputs.pop()
}

function drain(): void {
  isDraining = true
  // A second batch often follows the first by a moment, and is not worth a turn of its own.
  const isDone = takeBatch() || (!isPaused && takeBatch())
  isDraining = isPaused = false
  if (!isDone) setImmediate(drain)
}

/** Returns true if nothing is left, and Rust will call `drain` for what comes next. */
function takeBatch(): boolean {
  try {
    while (!isPaused && postponed.length > 0) postponed.shift()?.()
    if (!isInBatch()) deliveries = JSON.parse(host().take() ?? '[]').reverse()
    while (!isPaused && isInBatch()) deliverNext()
  } catch (error) {
    // A throw from here would end the host process.
    warn(`runspool could not deliver an event: ${describe(error)}. Please report this.`)
  }
  return !isInBatch() && !isPaused && postponed.length === 0 && host().rearm()
}

function isInBatch(): boolean {
  return outputs.length > 0 || deliveries.length > 0
}

function deliverNext(): void {
  if (outputs.length > 0) {
    const receiver = strong.get(outputsTarget) ?? weak.get(outputsTarget)?.deref()
    if (receiver) receiver.receive()
    else outputs = []
    return
  }
  const delivery = deliveries.pop() as Delivery
  if (Array.isArray(delivery)) {
    outputsTarget = delivery[0]
    outputs = delivery[1].reverse()
  } else if ('result' in delivery) jobs.get(delivery.to)?.settle(delivery.result)
  else serveStore(host(), delivery)
}
