// Makes wrong values out of a right one.

class Marked {
  constructor(value, traits) {
    Object.assign(this, { value }, traits)
  }
}
/** An object with any keys, which is stored as JSON. */
export const data = (value = { a: 1 }) => new Marked(value, { isData: true })
/** An object that may have keys of its own, so that a misspelling cannot be told. */
export const open = (value) => new Marked(value, { isOpen: true })
/** null means something here. */
export const nullable = (value) => new Marked(value, { isNullable: true })
/** A number that need not be whole. */
export const real = (value) => new Marked(value, { isReal: true })

const isPlain = (value) => value?.constructor === Object
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v)]))

/** The sample without its marks. */
export function right(sample) {
  if (sample instanceof Marked) return right(sample.value)
  if (Array.isArray(sample)) return sample.map(right)
  return isPlain(sample) ? mapValues(sample, right) : sample
}

function fail() {
  throw new Error('no')
}

function revoked() {
  const { proxy, revoke } = Proxy.revocable({}, {})
  revoke()
  return proxy
}

/** Yields `[what is wrong, the wrong value, the names of which the error must give one]`, at every depth. */
export function* spoiled(sample, name, parent = name) {
  const traits = sample instanceof Marked ? sample : { value: sample }
  for (const [how, wrong] of Object.entries(replacements(traits))) yield [`${name} is ${how}`, wrong, [name]]
  const { value, isData, isOpen } = traits
  if (isData || !(Array.isArray(value) || isPlain(value))) return

  const keys = Object.keys(value)
  const changed = (key, field) => Object.defineProperty(right(value), key, { enumerable: true, ...field })
  for (const key of keys) {
    for (const [how, wrong, names] of spoiled(value[key], Array.isArray(value) ? name : key, name)) {
      yield [`${name}: ${how}`, changed(key, { value: wrong }), names]
    }
    yield [`${name}.${key} throws`, changed(key, { get: fail }), [name, key, parent]]
  }
  if (Array.isArray(value) || isOpen || keys.length === 0) return
  const misspelt = keys[0].toUpperCase()
  yield [`${name} has ${misspelt}`, changed(misspelt, { value: right(value[keys[0]]) }), [misspelt]]
}

function replacements({ value, isData, isNullable, isReal }) {
  const wrongs = { 'a symbol': Symbol('wrong'), 'a BigInt': 1n, 'a revoked proxy': revoked() }
  if (!isNullable) wrongs.null = null
  if (typeof value === 'number') {
    Object.assign(wrongs, { text: '1', NaN: Number.NaN, infinite: Number.POSITIVE_INFINITY })
    if (!isReal) Object.assign(wrongs, { negative: -1, 'a fraction': 1.5, huge: 2 ** 64 })
  } else {
    wrongs['a number'] = 42
  }
  if (typeof value === 'boolean') wrongs.text = 'false'
  if (Array.isArray(value)) wrongs.sparse = Array(2 ** 32 - 1)
  if (isData) {
    const cyclic = {}
    cyclic.self = cyclic
    const throwing = Object.defineProperty({}, 'a', { enumerable: true, get: fail })
    Object.assign(wrongs, { cyclic, throwing, 'with a BigInt': { a: 1n }, 'a Map': new Map([['a', 1]]) })
    wrongs['reshaped by toJSON'] = { toJSON: () => 'text' }
  }
  return wrongs
}
