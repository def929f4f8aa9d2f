// The page that "Serving a chat" shows, as it is printed there, in Chromium against a real handler.
import assert from 'node:assert/strict'
import { symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { after, before, describe, test } from 'node:test'
import { build } from 'rolldown'
import { Agent, clientTool, tool } from 'runspool'
import { chatHandler } from 'runspool/ai-sdk'
import { launch, open, skip } from '../support/browser.mjs'
import { manual, ROOT, startModel, tempDir, uses, withoutPeers } from '../support/index.mjs'
import { listen } from '../support/listen.mjs'
import { blocksOf, PAGES } from '../support/manual.mjs'

const BLOCKS = PAGES.flatMap(blocksOf).filter(({ label }) => /^[jt]sx\b/.test(label))

/** What the guide leaves to the reader's framework. */
const ENTRY = `
  import { createRoot } from 'react-dom/client'
  import { Chat } from './chat.jsx'
  const history = await (await fetch('/api/chat/first')).json()
  createRoot(document.querySelector('main')).render(<Chat id="first" history={history} />)`
const HTML = '<!doctype html><main></main><script type="module" src="/app.js"></script>'

async function bundle() {
  const app = tempDir()
  symlinkSync(join(ROOT, 'node_modules'), join(app, 'node_modules'), 'junction')
  writeFileSync(join(app, 'chat.jsx'), BLOCKS[0].code)
  writeFileSync(join(app, 'app.jsx'), ENTRY)
  const transform = { define: { 'process.env.NODE_ENV': '"development"' } }
  const checks = { moduleLevelDirective: false }
  const { output } = await build({ input: join(app, 'app.jsx'), platform: 'browser', transform, checks, write: false })
  return output[0].code
}

test('the manual has no JSX but the page that is run here', () => {
  assert.deepEqual(
    BLOCKS.map(({ page }) => page),
    [join('docs', 'serving-a-chat.md')],
  )
})

describe("the guide's useChat page", { skip: skip || withoutPeers('@ai-sdk/react'), timeout: 240_000 }, () => {
  let [browser, script] = []
  before(async () => {
    script = await bundle()
    browser = await launch()
  })
  after(() => browser.close())

  async function start(t, replies, tools) {
    const { llm, requests } = await startModel(t, replies)
    const chat = chatHandler(new Agent({ llm, tools }), { authorize: (_, { chatId }) => chatId })
    const server = await listen((request) => {
      const { pathname } = new URL(request.url)
      if (pathname.startsWith('/api/chat')) return chat(request)
      const [type, body] = pathname === '/app.js' ? ['text/javascript', script] : ['text/html', HTML]
      return new Response(body, { headers: { 'content-type': `${type}; charset=utf-8` } })
    })
    const page = await open(t, browser, new URL(`http://127.0.0.1:${server.address().port}`))
    t.after(() => server.close().closeAllConnections())
    const press = (name) => page.getByRole('button', { name }).click()
    const sees = (text) => page.getByText(text, { exact: true }).waitFor()
    async function say(text) {
      await page.getByLabel('Message').fill(text)
      await press('Send')
    }
    return { page, press, sees, say, requests }
  }

  test('joins a reply after a reload, and Stop ends the model call', async (t) => {
    const { reply, opened } = manual()
    const { page, press, sees, say } = await start(t, [reply])
    await say('Hello')
    const writer = await opened
    writer.token('One')
    await sees('One')
    await page.reload()
    writer.token(' two')
    await sees('One two')
    await press('Stop')
    await writer.closed
    assert.deepEqual(await page.locator('p').allTextContents(), ['Hello', 'One two'])
  })

  test('posts an approval that outlasted a reload, and a refusal', async (t) => {
    const paid = []
    const execute = ({ order }) => paid.push(order)
    const refund = tool({ name: 'refund', description: 'Refunds', parameters: {}, requireApproval: true, execute })
    const replies = [uses(['refund', { order: 'A' }]), 'Paid.', uses(['refund', { order: 'B' }]), 'Not paid.']
    const { page, press, sees, say } = await start(t, replies, [refund])
    await say('Refund A')
    await page.getByText('{"order":"A"}').waitFor()
    await page.reload()
    await press('Approve')
    await sees('Paid.')
    await say('Refund B')
    await press('Deny')
    await sees('Not paid.')
    assert.deepEqual(paid, ['A'])
  })

  test("posts the result of the browser's own tool", async (t) => {
    const locate = clientTool({ name: 'locate', description: 'Where the user is', parameters: { type: 'object' } })
    const { sees, say, requests } = await start(t, [uses(['locate']), 'Found you.'], [locate])
    await say('Where am I?')
    await sees('Found you.')
    assert.deepEqual([requests.length, requests[1].body.messages.at(-1).content], [2, 'Oslo'])
  })
})
