// The React example in Chromium, against its real server in a process of its own.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { after, before, describe, test } from 'node:test'
import { launch, skip } from '../support/browser.mjs'
import { fails, manual, ROOT, startModel, tempDir, uses, withoutPeers } from '../support/index.mjs'
import { until } from '../support/processes.mjs'

const REFUND = uses(['refund', { orderId: 'A-17', dollars: 30 }])

describe('the React example', { skip: skip || withoutPeers('@ai-sdk/react'), timeout: 280_000 }, () => {
  let browser
  before(async () => {
    browser = await launch()
  })
  after(() => browser.close())

  /** Starts the server and opens its page. Without `replies`, the example's own stand-in is the model. */
  async function start(t, replies) {
    const model = replies && (await startModel(t, replies))
    const { baseURL, apiKey, model: name = '' } = model?.settings ?? {}
    const env = { ...process.env, MODEL: name, OPENAI_BASE_URL: baseURL, OPENAI_API_KEY: apiKey, PORT: '0' }
    env.STORE = join(tempDir(), 'chat.db')
    let [child, output] = [undefined, '']
    async function serve() {
      child = spawn(process.execPath, [join(ROOT, 'examples/react-chat/server.mjs')], { env })
      for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text))
      const died = once(child, 'close').then(() => assert.fail(output))
      const [line] = await Promise.race([once(child.stdout, 'data'), died])
      env.PORT = String(line).match(/:(\d+)/)[1]
    }
    await serve()

    const context = await browser.newContext({ viewport: { width: 800, height: 600 } })
    context.setDefaultTimeout(60_000)
    const faults = []
    context.on('weberror', (fault) => faults.push(fault.error().stack))
    t.after(async () => {
      child.kill('SIGKILL')
      await context.close()
      assert.deepEqual(faults, [])
    })
    async function openTab() {
      const page = await context.newPage()
      await page.goto(`http://127.0.0.1:${env.PORT}`)
      return page
    }
    const kill = () => child.kill('SIGKILL') && once(child, 'close')
    const refunds = () => output.match(/^Refunded/gm)?.length ?? 0
    return { page: await openTab(), openTab, serve, kill, refunds, printed: () => output, requests: model?.requests }
  }

  const press = (page, name) => page.getByRole('button', { name, exact: true }).click()
  const sees = (page, text) => page.getByText(text, { exact: true }).waitFor()
  async function say(page, text) {
    await page.getByLabel('Message').fill(text)
    await press(page, 'Send')
  }

  /** Waits until the page has exactly these texts in its messages. */
  async function shows(page, ...texts) {
    const [read, deadline] = [() => page.locator('article > p').allTextContents(), Date.now() + 60_000]
    await until(async () => Date.now() > deadline || (await read()).join('\n') === texts.join('\n'))
    assert.deepEqual(await read(), texts)
  }

  test('with no key it asks, refunds and regenerates, and markup stays text', async (t) => {
    const { page, refunds, printed } = await start(t)
    const [ask, asking] = ['Refund <img src=x onerror=alert(1)> B-2', 'I need your approval for that.']
    await say(page, ask)
    await press(page, 'Deny')
    await shows(page, ask, asking, 'All right, I have left the order as it is.')
    await press(page, 'Regenerate')
    await press(page, 'Approve')
    await shows(page, ask, asking, 'Done. Refunded $30 for order B-2.')
    assert.deepEqual([refunds(), await page.locator('img').count()], [1, 0])
    assert.match(printed(), /^Open \S+\nRefunded \$30\n$/)
  })

  test('a reload in mid-reply shows the reply so far, and follows it as it grows', async (t) => {
    const { reply, opened } = manual()
    const { page, requests } = await start(t, [reply])
    await say(page, 'Hello')
    const writer = await opened
    writer.token('One')
    await shows(page, 'Hello', 'One')
    await page.reload()
    await shows(page, 'Hello', 'One')

    const lines = '\nA line'.repeat(60)
    const isEndInView = () =>
      page.locator('.assistant').evaluate((it) => it.getBoundingClientRect().bottom < innerHeight)
    writer.token(lines)
    await shows(page, 'Hello', `One${lines}`)
    assert.equal(await isEndInView(), true)
    // A reader who has scrolled up is left there.
    await page.locator('.user').scrollIntoViewIfNeeded()
    writer.token(lines)
    writer.end()
    await shows(page, 'Hello', `One${lines}${lines}`)
    assert.deepEqual([await isEndInView(), requests.length], [false, 1])
  })

  test('a reply that ends between the history and the reconnect is shown', async (t) => {
    const { reply, opened } = manual()
    const { page, openTab } = await start(t, [reply])
    await say(page, 'Hello')
    const writer = await opened
    const other = await openTab()
    const endFirst = async (route) => {
      writer.token('Hi')
      writer.end()
      await other.getByRole('button', { name: 'Regenerate' }).waitFor()
      await route.continue()
    }
    // No word from the other tab may make up for it.
    await page.addInitScript(() => (BroadcastChannel.prototype.addEventListener = () => {}))
    await page.route('**/stream', endFirst, { times: 1 })
    await page.reload()
    await shows(page, 'Hello', 'Hi')
  })

  test('an approval that is open outlasts a restart, and the refund is paid once', async (t) => {
    const { page, kill, serve, refunds } = await start(t, [REFUND, 'It is paid.'])
    await say(page, 'Refund it')
    await sees(page, 'Needs your approval')
    await kill()
    // A decision that reaches nobody is asked for again.
    await press(page, 'Approve')
    await sees(page, 'Reconnecting…')
    await serve()
    await press(page, 'Approve')
    await shows(page, 'Refund it', 'It is paid.')
    await page.reload()
    await sees(page, 'Done')
    await shows(page, 'Refund it', 'It is paid.')
    assert.equal(refunds(), 1)
  })

  test('a reply that a crash cut off is written anew, and shows once', async (t) => {
    const { reply, opened } = manual()
    const { page, kill, serve } = await start(t, [reply, 'Whole'])
    await say(page, 'Hello')
    ;(await opened).token('Hal')
    await shows(page, 'Hello', 'Hal')
    await kill()
    await serve()
    await shows(page, 'Hello', 'Whole')
  })

  test('two tabs show one chat, and a message behind an approval waits its turn', async (t) => {
    const { reply, opened } = manual()
    const { page, openTab, refunds } = await start(t, [reply, REFUND, 'It is paid.', 'You are welcome.'])
    const other = await openTab()
    const bothShow = (...texts) => Promise.all([page, other].map((tab) => shows(tab, ...texts)))
    await say(page, 'Hello')
    const writer = await opened
    writer.token('Hi')
    await bothShow('Hello', 'Hi')
    writer.end()

    await say(other, 'Refund it')
    await sees(page, 'Needs your approval')
    await say(page, 'Thanks')
    await sees(other, 'Queued')
    await press(other, 'Approve')
    await bothShow('Hello', 'Hi', 'Refund it', 'It is paid.', 'Thanks', 'You are welcome.')
    assert.deepEqual([refunds(), await page.getByRole('button', { name: 'Approve' }).count()], [1, 0])
  })

  test('after a model outage, Retry goes on and repeats no tool', async (t) => {
    let isDown = true
    const outage = fails(503, { 'retry-after-ms': '1' })
    const { page, refunds } = await start(t, [REFUND, () => (isDown ? outage : 'It is paid.')])
    await say(page, 'Refund it')
    await press(page, 'Approve')
    await sees(page, 'The reply failed (server_error)')
    await page.reload()
    await sees(page, 'The reply failed (server_error)')
    isDown = false
    await press(page, 'Retry')
    await shows(page, 'Refund it', 'It is paid.')
    assert.deepEqual([refunds(), await page.getByRole('alert').count()], [1, 0])
  })

  test('Stop ends the model call and keeps what was written, and Retry writes it anew', async (t) => {
    const { reply, opened } = manual()
    const { page } = await start(t, [reply, 'Whole'])
    await say(page, 'Hello')
    const writer = await opened
    writer.token('Hal')
    await shows(page, 'Hello', 'Hal')
    await press(page, 'Stop')
    await writer.closed
    await page.locator('[data-status=stopped]').waitFor()
    await page.reload()
    await shows(page, 'Hello', 'Hal')
    await press(page, 'Retry')
    await shows(page, 'Hello', 'Whole')
  })

  test('a message that could not be sent is kept, also across a reload, and is sent once', async (t) => {
    const { page, kill, serve, requests } = await start(t, ['Hi'])
    await sees(page, 'Say hello, or ask for a refund.')
    await kill()
    await say(page, 'Helo')
    await press(page, 'Edit')
    assert.equal(await page.getByLabel('Message').inputValue(), 'Helo')
    await say(page, 'Hello')
    await sees(page, 'Not sent')
    await serve()
    await page.reload()
    await press(page, 'Retry')
    await shows(page, 'Hello', 'Hi')
    assert.deepEqual([requests.length, await page.getByRole('alert').count()], [1, 0])
  })
})
