import { appendFileSync, existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'

/** The world outside one session: a file that each process adds to, and that a SIGKILL cannot take back. */
export class Journal {
  constructor(dir, sessionId) {
    this.path = join(dir, `${sessionId}.jsonl`)
  }

  add(what, facts) {
    appendFileSync(this.path, `${JSON.stringify({ what, ...facts })}\n`)
  }

  read() {
    return existsSync(this.path) ? readFileSync(this.path, 'utf8').trim().split('\n').map(JSON.parse) : []
  }

  find(what, name) {
    return this.read().find((line) => line.what === what && (name === undefined || line.name === name))
  }
}
