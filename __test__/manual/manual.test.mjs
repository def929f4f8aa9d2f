// A `ts` or `js` block of the manual is a whole program, and is run. A `ts fragment` is only compiled.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { basename, dirname, join, sep } from 'node:path'
import { test } from 'node:test'
import { eventsOf } from '../support/apis.mjs'
import { ROOT, tempDir, withoutPeers } from '../support/index.mjs'
import { anchorsOf, blocksOf, PAGES, relativeLinksOf, TUTORIAL, wordsOf } from '../support/manual.mjs'
import { frame } from '../wire/server.mjs'

/** What a fragment may take as given. */
const GIVEN = `
  declare const agent: import('runspool').Agent
  declare const llm: import('runspool').LLMService
  declare const tools: import('runspool').Tool[]
  declare const token: string
  declare function depsFor(sessionId: string): unknown
  declare module '@ai-sdk/google'`

const BLOCKS = PAGES.filter((page) => page !== TUTORIAL)
  .flatMap(blocksOf)
  .filter(({ label }) => /^(ts|js|typescript|javascript)\b/.test(label))
  .map((block) => {
    const packages = block.code.match(/(?<=^import .*from ')(?!node:|runspool)(@[^/]+\/)?[^/']+/gm) ?? []
    return {
      ...block,
      name: `${block.page.replaceAll(/[/\\]/g, '-')}-${block.line}`,
      isFragment: block.label.endsWith(' fragment'),
      skip: withoutPeers(...packages.filter((name) => !GIVEN.includes(`'${name}'`))),
    }
  })

function node(args, options) {
  return new Promise((resolve) => {
    execFile(process.execPath, args, { timeout: 120_000, ...options }, (error, stdout, stderr) =>
      resolve({ failed: error !== null, output: stdout + stderr }),
    )
  })
}

/** Compiles the blocks in a project that has runspool and all that the checkout has installed. */
async function compile(blocks, files = {}) {
  const app = tempDir()
  mkdirSync(join(app, 'node_modules'))
  symlinkSync(ROOT, join(app, 'node_modules', 'runspool'), 'junction')
  for (const name of readdirSync(join(ROOT, 'node_modules')).filter((name) => !name.startsWith('.'))) {
    symlinkSync(join(ROOT, 'node_modules', name), join(app, 'node_modules', name), 'junction')
  }
  // Padded, so that an error gives the line in the page.
  for (const { name, line, code, skip } of blocks) if (!skip) files[`${name}.mts`] = '\n'.repeat(line) + code
  for (const [name, text] of Object.entries(files)) writeFileSync(join(app, name), text)
  const tsc = join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc')
  const flags =
    '--strict --exactOptionalPropertyTypes --noUncheckedIndexedAccess --skipLibCheck --module nodenext --target es2022 --lib es2023 --types node'.split(
      ' ',
    )
  return { app, ...(await node([tsc, ...flags, ...Object.keys(files)], { cwd: app })) }
}

/** The vendors' variables for a server that answers any request of the three APIs with a line of text. */
async function startVendors(t) {
  const server = createServer(async (request, response) => {
    await once(request.resume(), 'end')
    const api = /(messages|responses)$/.exec(request.url)?.[0] ?? 'chat'
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    response.end(
      eventsOf(api, 'An answer.')
        .map((event) => frame(api, event, 'chatcmpl-1'))
        .join(''),
    )
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close())
  const origin = `http://127.0.0.1:${server.address().port}`
  return {
    OPENAI_BASE_URL: `${origin}/v1`,
    OPENAI_API_KEY: 'none',
    ANTHROPIC_BASE_URL: origin,
    ANTHROPIC_API_KEY: 'none',
  }
}

test("the manual's programs compile under --strict, and run", { concurrency: 2 }, async (t) => {
  const programs = BLOCKS.filter(({ isFragment }) => !isFragment)
  assert.ok(programs.some(({ page }) => page === 'README.md'))
  const { app, failed, output } = await compile(programs)
  assert.ok(!failed, output)

  const env = await startVendors(t)
  const run = async (name) => {
    const { failed, output } = await node([join(app, `${name}.mjs`)], { cwd: tempDir(), env })
    assert.ok(!failed, output)
    // How a hook or a listener that threw is reported.
    assert.doesNotMatch(output, /^\(node:\d+\) (?!.*(Experimental|Deprecation)Warning)/m)
  }
  await Promise.all(programs.map(({ page, line, name, skip }) => t.test(`${page}:${line}`, { skip }, () => run(name))))
})

test("the manual's fragments compile under --strict", async (t) => {
  const fragments = BLOCKS.filter(({ isFragment }) => isFragment)
  for (const { page, line, skip } of fragments) if (skip) t.diagnostic(`${page}:${line} ${skip}`)
  const { failed, output } = await compile(fragments, { 'given.d.ts': GIVEN })
  assert.ok(!failed, output)
})

test("the manual's relative links lead to a file, and to a heading in it", () => {
  const isBroken = (page, link) => {
    const [path, anchor] = decodeURI(link).split('#')
    const target = path ? join(dirname(page), path) : page
    if (!existsSync(join(ROOT, target))) return true
    return anchor !== undefined && target.endsWith('.md') && !anchorsOf(target).includes(anchor)
  }
  const broken = PAGES.flatMap((page) =>
    relativeLinksOf(page)
      .filter((link) => isBroken(page, link))
      .map((link) => `${page}: ${link}`),
  )
  assert.deepEqual(broken, [])
})

test('the pages that the package ships link only to files that it ships', () => {
  const { files } = JSON.parse(readFileSync(join(ROOT, 'package.json')))
  // npm adds these three to any package.
  const isShipped = (path) => [...files, 'README.md', 'LICENSE', 'package.json'].includes(path.split(sep)[0])
  const shipped = [...PAGES, 'API.md'].filter(isShipped)
  assert.ok(shipped.includes(TUTORIAL) && !shipped.includes('CONTRIBUTING.md'))
  const dead = shipped.flatMap((page) =>
    relativeLinksOf(page)
      .filter((link) => !link.startsWith('#') && !isShipped(join(dirname(page), link.split('#')[0])))
      .map((link) => `${page}: ${link}`),
  )
  assert.deepEqual(dead, [], 'Name such a file by its path "in the repository".')
})

for (const [index, dir] of [
  ['README.md', 'docs'],
  ['docs/reference/README.md', 'docs/reference'],
]) {
  test(`${index} links to every page of ${dir}/`, () => {
    const linked = [join(index), ...relativeLinksOf(index).map((link) => join(dirname(index), link.split('#')[0]))]
    assert.deepEqual(
      PAGES.filter((page) => dirname(page) === join(dir) && !linked.includes(page)),
      [],
    )
  })
}

test('the tutorial and the guides have at most 12,000 words of prose', () => {
  const aside = ['architecture.md', 'compatibility.md']
  const guides = PAGES.filter((page) => dirname(page) === 'docs' && !aside.includes(basename(page)))
  const words = guides.reduce((sum, page) => sum + wordsOf(page), 0)
  const each = guides.map((page) => `${page}: ${wordsOf(page)}`).join('\n')
  assert.ok(words > 0 && words <= 12_000, `They have ${words}. Move rules and tables to docs/reference.\n${each}`)
})
