import assert from 'node:assert/strict'
import { Agent, tool } from 'runspool'
import { scripted } from 'runspool/testing'
import { anyTool } from '../support/index.mjs'
import { cappedTests } from './capped.mjs'
import { calling, isOver, MIB, nested, text, toolResultOf } from './support.mjs'

const test = cappedTests(import.meta.url, 768)
const OVER = /limit on schema work/

/** What the model is told of its call: 'ok' if the tool ran. */
async function verdict(parameters, args) {
  const tools = [anyTool('t', undefined, { parameters })]
  return toolResultOf(await new Agent({ llm: scripted([calling('t', args), 'done']), tools }).run('Go'))
}
const field = (schema) => ({ properties: { a: schema } })

/** Each of `length` definitions is `link` around a reference to the next. */
function chain(length, link, last) {
  const links = Array.from({ length }, (_, at) => [`d${at}`, link({ $ref: `#/$defs/d${at + 1}` })])
  return { $ref: '#/$defs/d0', $defs: { ...Object.fromEntries(links), [`d${length}`]: last } }
}

test('a recursive schema checks a value of any depth, and its faults read as it was written', async () => {
  const list = { anyOf: [{ type: 'number' }, { type: 'object', ...field({ $ref: '#' }) }] }
  assert.equal(await verdict(list, nested(64)), 'ok')
  assert.match(await verdict(list, nested(64, 'text')), /do not fit/)
  assert.match(await verdict(field({ not: { type: 'number' } }), { a: 1 }), /at \/a: {"type":"number"} is not allowed/)

  const $schema = 'http://json-schema.org/draft-07/schema#'
  const old = { $schema, $ref: '#/definitions/x', definitions: { x: field({ pattern: '^a', enum: ['a', { b: 1 }] }) } }
  assert.equal(await verdict(old, { a: { b: 1 } }), 'ok')
  assert.match(await verdict(old, { a: 'b' }), /does not match "\^a"/)
  const closed = { $ref: '#/$defs/x', $defs: { x: field(true) }, unevaluatedProperties: false }
  assert.equal(await verdict(closed, { a: 1 }), 'ok')
  assert.match(await verdict(closed, { b: 1 }), /'b' was unexpected/)
})

test('references that consume nothing end', async () => {
  assert.equal(await verdict({ $ref: '#' }, {}), 'ok')
  const [a, b] = [{ $ref: '#/$defs/a' }, { $ref: '#/$defs/b' }]
  const $defs = { a: { allOf: [b, b], required: ['x'] }, b: { anyOf: [{ not: a }, a] } }
  assert.match(await verdict({ ...a, $defs }, {}), /"x" is a required property/)
})

test('references that fan out end, whether the value fits or not', async () => {
  for (const keyword of ['allOf', 'anyOf', 'oneOf']) {
    const fan = (last) => chain(60, (next) => ({ [keyword]: [next, next] }), last)
    assert.match(await verdict(fan({ type: 'string' }), {}), /do not fit/)
    assert.match(await verdict(fan({ type: 'object' }), {}), keyword === 'oneOf' ? /do not fit/ : /^ok$/)
  }
  const branch = { type: 'object', ...field({ $ref: '#' }) }
  assert.match(await verdict({ anyOf: [branch, branch] }, nested(60)), /do not fit/)
})

test('a long chain of references cannot overflow the stack', async () => {
  const long = (length, last) => chain(length, (next) => ({ allOf: [next] }), last)
  assert.equal(await verdict(long(200, { type: 'object' }), {}), 'ok')
  assert.match(await verdict(long(9990, field({ $ref: '#' })), nested(64)), OVER)
})

test('schema size and nesting', async () => {
  const wide = (count) => ({ properties: Object.fromEntries(Array.from({ length: count - 1 }, (_, at) => [at, {}])) })
  const deep = (levels) => Array.from({ length: levels - 1 }).reduce((items) => ({ items }), {})
  for (const [name, make, most] of [
    ['schema size', wide, 20_000],
    ['JSON nesting', deep, 64],
  ]) {
    assert.equal(await verdict(make(most), {}), 'ok')
    for (const schema of [make(most + 1), make(200_000)]) {
      await isOver(name, () => tool(anyTool('t', undefined, { parameters: schema })))
      await isOver(name, () => new Agent({ llm: scripted([]) }).run('Go', { output: schema }))
    }
  }
})

test('a million values are checked, and a million faults are not kept', async () => {
  const a = Array(1_000_000).fill(1)
  assert.equal(await verdict(field({ items: { type: 'number' } }), { a }), 'ok')
  assert.match(await verdict(field({ items: { type: 'string' } }), { a }), /too much to say where/)
  assert.match(await verdict(field({ items: { allOf: Array(5000).fill({ minimum: 0 }) } }), { a }), OVER)
})

test('patterns that people write pass on long text, and those that backtrack end', async () => {
  assert.equal(await verdict(field({ pattern: '^(?!\\s*$).+' }), { a: text(MIB) }), 'ok')
  assert.equal(await verdict(field({ pattern: '^(?=.*\\d)(?=.*[A-Z]).{8,}$' }), { a: 'correct Horse 9' }), 'ok')
  assert.match(await verdict(field({ pattern: '^(x+)+$' }), { a: `${text(MIB)}!` }), /does not match/)

  const pattern = '^(x+)+\\1$'
  assert.match(await verdict(field({ pattern }), { a: `${text(50)}!` }), OVER)
  assert.match(await verdict(field({ items: { not: { pattern } } }), { a: Array(5000).fill(`${text(13)}!`) }), OVER)
  assert.match(await verdict(field({ pattern: '(?=.*y)x' }), { a: text(MIB) }), OVER)
  assert.match(await verdict({ patternProperties: { [pattern]: false } }, { [`${text(50)}!`]: 1 }), /do not fit/)

  const llm = scripted(() => JSON.stringify(`${text(50)}!`))
  await assert.rejects(new Agent({ llm }).run('Go', { output: { pattern } }), { code: 'invalid_output', message: OVER })
})

test('many small patterns compile, and many large ones are refused', async () => {
  const each = (count, make) => Object.fromEntries(Array.from({ length: count }, (_, at) => make(at)))
  const small = { properties: each(500, (at) => [at, { pattern: `^[a-z]{1,8}-${at}$` }]) }
  assert.equal(await verdict(small, { 7: 'a-7' }), 'ok')
  assert.equal(await verdict(field({ pattern: '^\\p{L}{1,100}$' }), { a: 'Åse' }), 'ok')

  const large = (at) => `^${at}.{2000}$`
  await isOver('schema work', () => verdict({ properties: each(5000, (at) => [at, { pattern: large(at) }]) }, {}))
  await isOver('schema work', () => verdict({ patternProperties: each(5000, (at) => [large(at), true]) }, {}))
})

test('counting changes the meaning of no reference and no name', async () => {
  const number = { type: 'number' }
  const inner = { $id: 'inner', $dynamicAnchor: 'node', ...field({ $dynamicRef: '#node' }) }
  for (const [schema, fits, misses] of [
    [{ ...field({ $ref: '#n' }), $defs: { x: { $anchor: 'n', ...number } } }, { a: 1 }, { a: '' }],
    [{ ...field({ $ref: '#/components/n' }), components: { n: number } }, { a: 1 }, { a: '' }],
    [
      { $ref: '#/$defs/x', allOf: [{ minProperties: 1 }], $defs: { x: field({ $ref: '#/allOf/0' }) } },
      { a: 1 },
      { a: {} },
    ],
    [
      { $id: 'urn:x:y', $dynamicAnchor: 'node', maxProperties: 1, ...field({ $dynamicRef: '#node' }) },
      nested(3),
      { a: { b: 1, c: 1 } },
    ],
    [{ $dynamicAnchor: 'node', $ref: 'inner', maxProperties: 1, $defs: { inner } }, nested(3), { a: { b: 1, c: 1 } }],
    [{ properties: { $ref: number, pattern: number, const: number } }, { $ref: 1, pattern: 1 }, { const: '' }],
    [{ propertyNames: { pattern: '^a' }, dependentRequired: { a: ['ab'] } }, { a: 1, ab: 1 }, { b: 1 }],
    [field({ const: { b: {} } }), { a: { b: {} } }, { a: {} }],
  ]) {
    assert.equal(await verdict(schema, fits), 'ok')
    assert.match(await verdict(schema, misses), /do not fit/)
  }
  const hiding = { $ref: '#/const', const: { $ref: '#' } }
  await assert.rejects(verdict(hiding, {}), { code: 'invalid_argument', message: /\$ref in a const/ })
})
