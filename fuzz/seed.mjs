// Fills corpus/ with the bodies that the wire cases' server sends.
import fs from 'node:fs'

const cases = new URL('../__test__/wire/cases/', import.meta.url)

function bodyOf({ events = [], raw = [], body }) {
  if (body !== undefined) return typeof body === 'string' ? body : JSON.stringify(body)
  const frames = events.map((event) => `data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`)
  const bytes = (piece) => (typeof piece === 'string' ? Buffer.from(piece) : Buffer.from(piece.hex ?? '', 'hex'))
  return Buffer.concat([...frames, ...raw].map(bytes))
}

for (const api of fs.readdirSync(cases)) {
  const corpus = new URL(`corpus/${api}/`, import.meta.url)
  fs.mkdirSync(corpus, { recursive: true })
  for (const file of fs.readdirSync(new URL(api, cases))) {
    const { replies } = JSON.parse(fs.readFileSync(new URL(`${api}/${file}`, cases), 'utf8'))
    for (const [at, reply] of replies.entries()) fs.writeFileSync(new URL(`${file}.${at}`, corpus), bodyOf(reply))
  }
}
