// Writes the fixtures of the stored formats into a new folder: node scripts/fixtures.mjs __test__/fixtures/v1
// It needs a build and PostgreSQL. Beside each store goes what this release reads from it, for later ones to match.
import { execFileSync, spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import pg from 'pg'
import { SqliteStore } from 'runspool'
import { PostgresStore } from 'runspool/postgres'
import { contentOfNotes, contentOfStore, openNotes, TENANT } from '../__test__/support/formats/content.mjs'
import { SESSIONS, stageFor, writeSessions } from '../__test__/support/formats/sessions.mjs'
import { bin, startPostgres } from '../__test__/support/postgres.mjs'

const [dir, doomedStore] = process.argv.slice(2)
const open = (where) =>
  where.startsWith('postgres:') ? new PostgresStore({ connectionString: where }) : new SqliteStore(where)

/** One item a line. */
function save(name, content) {
  const list = (items) => `[${items.map((item) => `\n  ${JSON.stringify(item)}`)}\n]`
  const fields = Object.entries(content).map(([key, items]) => `${JSON.stringify(key)}: ${list(items)}`)
  writeFileSync(join(dir, name), `{\n${fields.join(',\n')}\n}\n`)
}

/** The sessions are written by a process that is killed, so that the crashes are real. */
async function fill(name, where, lapseLeases) {
  const { signal } = spawnSync(process.execPath, [fileURLToPath(import.meta.url), dir, where], { stdio: 'inherit' })
  if (signal !== 'SIGKILL') throw new Error(`The sessions for ${name} were not written.`)
  await lapseLeases?.()
  const store = open(where)
  for (const [id, { agent, afterCrash }] of Object.entries(SESSIONS)) {
    const stage = stageFor(undefined, id, store)
    await afterCrash?.(await agent(stage), stage)
  }
  save(name, await contentOfStore(store))
  await store.close()
}

async function writePostgres() {
  const { url, close } = await startPostgres()
  const pool = new pg.Pool({ connectionString: url })
  // Long ago, so that they have lapsed by any machine's clock.
  await fill('postgres.json', url, () =>
    pool.query("UPDATE runspool.sessions SET expires_at = '2000-01-01Z' WHERE token IS NOT NULL"),
  )
  const flags = ['--schema=runspool', '--inserts', '--no-owner', '--no-privileges', url]
  const dump = execFileSync(join(bin, 'pg_dump'), flags, { encoding: 'utf8' })
  // Without what only psql, or only a recent server, would take.
  writeFileSync(
    join(dir, 'postgres.sql'),
    dump.replace(/^(\\(un)?restrict |SET transaction_timeout|--( |$)).*\n+/gm, ''),
  )
  await pool.end()
  await close()
}

async function writeNotes() {
  const { notebook, memoryManager } = openNotes(dir)
  const mistake = { category: 'tool', description: 'Deployed on a Friday', cause: 'No check', suggestion: 'Ask first' }
  await notebook.add(mistake)
  await notebook.add({ ...mistake, suggestion: 'Wait for Monday', sessionId: 'acme/1' })
  await notebook.add({ category: 'språk', description: 'Wrote "blåbær" 🫐', cause: 'A\nB', suggestion: 'Use English' })
  await notebook.forScope(TENANT).add({ ...mistake, description: 'Forgot the tax' })
  await memoryManager.add({ name: 'deploy-window', description: 'When to deploy', content: 'Never on Fridays.' })
  await memoryManager.add({ name: 'Tone: Ø/1', description: 'yes: "no" # 🫐', content: '# Tone\n\n---\n\nBe brief.' })
  await memoryManager.forScope(TENANT).add({ name: 'tax', description: 'The rate', content: '25%' })
  writeFileSync(join(dir, 'memory', 'plain.md'), 'A file with no front matter.\n')
  save('notes.json', await contentOfNotes({ notebook, memoryManager }))
}

if (doomedStore) {
  await writeSessions({ after() {} }, open(doomedStore))
  process.kill(process.pid, 'SIGKILL')
} else if (!dir || existsSync(dir)) {
  console.error('Name a folder that does not exist yet. The fixtures of a release are never written again.')
  process.exit(1)
} else {
  mkdirSync(dir, { recursive: true })
  await fill('sqlite.json', join(dir, 'sessions.sqlite'))
  await writePostgres()
  await writeNotes()
  for (const path of readdirSync(dir, { recursive: true }))
    if (basename(path).endsWith('.lock')) rmSync(join(dir, path))
}
