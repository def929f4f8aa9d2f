// Drains the one ordered outbox. It never awaits, and does one batch in each turn of the event loop.
import { setImmediate } from 'node:timers'
import { describe, toError, warn } from '../errors.js'
import type { ErrorData, StoreRequest } from '../protocol.js'
import { addon, type NativeHost, native, newHandle } from './native.js'
import { serveStore } from './store-bridge.js'

/** A target's id, then its items. */
export type Parcel = [number, ...unknown[]]

export interface Receiver {
  /** Deals with the items from `at`, until the drain is paused. Gives the index of the first that it left. */
  receive(parcel: Parcel, at: number): number
}

const BRIDGE = 0
/** These keep the process alive. */
const working = new Map<number, Receiver>()
/** These do not, and are kept only by their agents. */
const resting = new Map<number, WeakRef<Receiver>>()
const forgotten = new FinalizationRegistry<number>((target) => resting.delete(target))

let nativeHost: NativeHost | undefined
let parcels: Parcel[] = []
let parcelAt = 0
let itemAt = 1
let isDraining = false
let isPaused = false
const postponed: (() => void)[] = []

export function host(): NativeHost {
  nativeHost ??= new addon.Host(drain)
  return nativeHost
}

export function setWorking(target: number, receiver: Receiver): void {
  if (working.size === 0) host().keepAlive(true)
  working.set(target, receiver)
  if (resting.delete(target)) forgotten.unregister(receiver)
}

export function setResting(target: number, receiver: Receiver): void {
  remove(target)
  resting.set(target, new WeakRef(receiver))
  forgotten.register(receiver, target, receiver)
}

/** Those at work come first. */
export function receivers(): Receiver[] {
  return [...working.values(), ...[...resting.values()].flatMap((receiver) => receiver.deref() ?? [])]
}

export function remove(target: number): void {
  resting.delete(target)
  if (working.delete(target) && working.size === 0) host().keepAlive(false)
}

/** Lets promises run before the next event, so that code which awaited this one can listen for it. */
export function pauseDrain(): void {
  isPaused = isDraining
}

export function isDrainPaused(): boolean {
  return isPaused
}

/** For the later events of an item that gives several. */
export function postpone(step: () => void): void {
  postponed.push(step)
}

function drain(): void {
  isDraining = true
  isPaused = false
  try {
    while (!isPaused && postponed.length > 0) postponed.shift()?.()
    if (parcels.length === 0) parcels = JSON.parse(host().take())
    while (!isPaused && parcelAt < parcels.length) deliver(parcels[parcelAt] as Parcel)
  } catch (error) {
    // A throw from here would end the host process.
    warn(`runspool could not deliver an event: ${describe(error)}. Please report this.`)
    parcelAt += 1
    itemAt = 1
  }
  if (parcelAt >= parcels.length) [parcels, parcelAt] = [[], 0]
  const goesOn = isPaused || parcels.length > 0 || postponed.length > 0 || !host().rearm()
  isDraining = isPaused = false
  if (goesOn) setImmediate(drain)
}

function deliver(parcel: Parcel): void {
  const [target] = parcel
  if (target === BRIDGE) serveStore(host(), parcel[1] as StoreRequest)
  const receiver = working.get(target) ?? resting.get(target)?.deref()
  itemAt = receiver?.receive(parcel, itemAt) ?? parcel.length
  if (itemAt < parcel.length) return
  parcelAt += 1
  itemAt = 1
}

/** Work in Rust that gives one result. `owner` is kept until then. */
export function job<T>(start: (target: number) => void, owner?: object, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const target = newHandle()
    native(() => start(target))
    const end = (): void => {
      remove(target)
      signal?.removeEventListener('abort', abort)
    }
    const abort = (): void => {
      end()
      reject(signal?.reason)
    }
    const receive = (parcel: Parcel): number => {
      end()
      const result = parcel[1] as { Ok: T } | { Err: ErrorData }
      if ('Ok' in result) resolve(result.Ok)
      else reject(toError(result.Err))
      return parcel.length
    }
    signal?.addEventListener('abort', abort)
    setWorking(target, Object.assign({ receive }, { owner }))
  })
}
