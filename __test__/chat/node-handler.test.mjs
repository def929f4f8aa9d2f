import assert from 'node:assert/strict'
import { once } from 'node:events'
import { Agent as Connections, createServer, request } from 'node:http'
import * as http2 from 'node:http2'
import { text } from 'node:stream/consumers'
import { describe, test } from 'node:test'
import { Agent } from 'runspool'
import { agUiHandler } from 'runspool/ag-ui'
import { chatHandler } from 'runspool/ai-sdk'
import { toNodeHandler } from 'runspool/node'
import { studioHandler } from 'runspool/studio'
import { scripted } from 'runspool/testing'
import { deferred, withoutPeers } from '../support/index.mjs'

const JSON_TYPE = { 'content-type': 'application/json' }
const MESSAGE = JSON.stringify({
  id: 'c1',
  trigger: 'submit-message',
  messages: [{ id: 'm1', role: 'user', parts: [{ type: 'text', text: 'Grüß dich' }] }],
})
const newAgent = () => new Agent({ llm: scripted(() => 'Hello.') })
const newChat = (options) => chatHandler(newAgent(), { authorize: (_, { chatId }) => chatId, ...options })
const nextWarning = async () => (await once(process, 'warning'))[0].message

/** All requests share one connection, so one that is left stuck holds up the next. */
async function serve(t, listener) {
  const server = createServer(listener)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  const { port } = server.address()
  const agent = new Connections({ keepAlive: true, maxSockets: 1 })
  const start = ({ body, ...options } = {}) => request({ host: '127.0.0.1', port, agent, ...options }).end(body)
  const open = async (options) => (await once(start(options), 'response'))[0]
  async function ask(options) {
    const response = await open(options)
    return { status: response.statusCode, headers: response.headers, text: await text(response) }
  }
  const post = (path, body, headers = JSON_TYPE) => ask({ method: 'POST', path, headers, body })
  return { server, port, start, open, ask, post }
}

/** A body that stays open until it is cancelled. */
function endless() {
  const cancelled = deferred()
  const it = { cancelled: cancelled.promise }
  it.body = new ReadableStream({ start: (writer) => Object.assign(it, { writer }), cancel: () => cancelled.resolve() })
  return it
}

test('the handler gets the method, URL, headers and body, and the client its status, headers and body', async (t) => {
  const { port, ask } = await serve(
    t,
    toNodeHandler(async (it) => {
      const headers = ['a=1', 'b=2'].map((cookie) => ['set-cookie', cookie])
      return Response.json([it.method, it.url, it.headers.get('x-user'), await it.text()], { status: 201, headers })
    }),
  )
  for (const [method, body] of [['GET'], ['DELETE'], ['POST', 'Grüße'], ['PUT', 'x'.repeat(300_000)]]) {
    const got = await ask({ method, path: '/a%2Fb?c=d', headers: { 'x-user': 'ada' }, body })
    assert.deepEqual(JSON.parse(got.text), [method, `http://127.0.0.1:${port}/a%2Fb?c=d`, 'ada', body ?? ''])
    assert.deepEqual([got.status, got.headers['set-cookie']], [201, ['a=1', 'b=2']])
  }
})

test('the signal has fired if the client left while a middleware was at work', async (t) => {
  const [arrived, asked] = [deferred(), deferred()]
  const listener = toNodeHandler(({ signal }) => asked.resolve(signal.aborted) ?? new Response('Too late.'))
  const { start } = await serve(t, async (req, res) => {
    arrived.resolve()
    await once(res, 'close')
    listener(req, res)
  })
  const leaving = start().on('error', () => {})
  await arrived.promise
  leaving.destroy()
  assert.equal(await asked.promise, true)
})

test('a request over HTTP/2 is served, and its client may leave', async (t) => {
  const { body, cancelled } = endless()
  const aborted = deferred()
  const server = http2.createServer(
    toNodeHandler(async (it) => {
      if (it.method === 'POST') return Response.json([it.url, it.headers.get('x-user'), await it.text()])
      it.signal.addEventListener('abort', aborted.resolve)
      return new Response(body)
    }),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const origin = `http://127.0.0.1:${server.address().port}`
  const client = http2.connect(origin)
  t.after(() => client.destroy() ?? server.close())
  const posted = client.request({ ':method': 'POST', ':path': '/a?b', 'x-user': 'ada' }).end('Grüße')
  assert.deepEqual(JSON.parse(await text(posted)), [`${origin}/a?b`, 'ada', 'Grüße'])
  const leaving = client.request({ ':path': '/' })
  await once(leaving, 'response')
  leaving.close(http2.constants.NGHTTP2_CANCEL)
  await Promise.all([aborted.promise, cancelled])
})

test('the host and the path cannot change each other, and what no Request can hold is a 400', async (t) => {
  const { port, ask } = await serve(
    t,
    toNodeHandler(({ url }) => new Response(url)),
  )
  assert.equal((await ask({ path: '//localhost/a' })).text, `http://127.0.0.1:${port}//localhost/a`)
  assert.equal((await ask({ path: '/a', headers: { host: 'localhost/b?' } })).text, 'http://localhost/a')
  assert.equal((await ask({ path: 'http://localhost/a' })).text, 'http://localhost/a')
  for (const bad of [{ headers: { host: 'a b' } }, { method: 'OPTIONS', path: '*' }, { method: 'TRACE' }]) {
    assert.equal((await ask(bad)).status, 400)
  }
})

test('a response with no body ends, and so does one to HEAD', async (t) => {
  const { body, cancelled } = endless()
  const handler = ({ method }) => (method === 'HEAD' ? new Response(body) : new Response(null, { status: 204 }))
  const { ask } = await serve(t, toNodeHandler(handler))
  assert.equal((await ask({ method: 'HEAD' })).status, 200)
  await cancelled
  assert.equal((await ask()).status, 204)
})

test('headers and chunks go out as they come, and a client that leaves cancels the body', async (t) => {
  const { body, writer, cancelled } = endless()
  const warned = t.mock.method(process, 'emitWarning')
  const served = deferred()
  let signal
  const listener = toNodeHandler((it) => {
    signal = it.signal
    return new Response(body)
  })
  const { open } = await serve(t, (req, res) => served.resolve(listener(req, res)))
  const response = await open()
  writer.enqueue(Buffer.from('one'))
  assert.equal(String(await once(response, 'data')), 'one')
  assert.equal(signal.aborted, false)
  response.destroy()
  await Promise.all([cancelled, served.promise])
  assert.deepEqual([signal.aborted, warned.mock.callCount()], [true, 0])
})

test('a client that leaves before the handler has answered cancels the body too', async (t) => {
  const { body, cancelled } = endless()
  const { start } = await serve(
    t,
    toNodeHandler(async ({ signal }) => {
      client.destroy()
      await once(signal, 'abort')
      return new Response(body)
    }),
  )
  const client = start().on('error', () => {})
  await cancelled
})

test('a large body that is refused, unread or half read, leaves the connection fit for the next request', async (t) => {
  const { server, post } = await serve(t, toNodeHandler(newChat({ maxBodyBytes: 1000 })))
  let connections = 0
  server.on('connection', () => connections++)
  const large = 'x'.repeat(8_000_000)
  assert.equal((await post('/', large, { 'content-type': 'text/plain' })).status, 415)
  assert.equal((await post('/', large)).status, 413)
  assert.match((await post('/', MESSAGE)).text, /Hello\./)
  assert.equal(connections, 1)
})

test('a handler that fails gives a warning, and a 500 that tells the client nothing', async (t) => {
  for (const [handler, message] of [
    [() => Promise.reject(new Error('The login is down.')), 'The login is down.'],
    [() => {}, 'What the handler returned must be a Response, but it is undefined.'],
  ]) {
    const { ask } = await serve(t, toNodeHandler(handler))
    const [warning, { status, text }] = await Promise.all([nextWarning(), ask()])
    assert.deepEqual([status, text, warning], [500, '', `A GET request failed: ${message}`])
  }
})

test('a body that fails halfway breaks the connection, so that it does not pass for a whole one', async (t) => {
  const { body, writer } = endless()
  const { open } = await serve(
    t,
    toNodeHandler(() => new Response(body)),
  )
  const [response, warning] = [await open(), nextWarning()]
  writer.error(new Error('It broke.'))
  await assert.rejects(text(response), { code: 'ECONNRESET' })
  assert.match(await warning, /It broke/)
})

test("a handler that is given Node's request names the cure", async (t) => {
  const { server, start } = await serve(t)
  start().on('error', () => {})
  const [req, res] = await once(server, 'request')
  for (const make of [chatHandler, agUiHandler, studioHandler]) {
    const handler = make(newAgent(), { authorize: () => null })
    await assert.rejects(handler(req, res), { code: 'invalid_argument', message: /toNodeHandler.*runspool\/node/ })
  }
})

describe('under Express', { skip: withoutPeers('express') }, () => {
  const load = async () => (await import('express')).default

  for (const parser of ['no', 'json', 'text', 'raw']) {
    test(`a mounted chat works behind ${parser} parser, and keeps the headers of earlier middleware`, async (t) => {
      const express = await load()
      const app = express().use((_req, res, next) => res.cookie('seen', '1') && next())
      if (parser !== 'no') app.use(express[parser]({ type: 'application/json' }))
      const { ask, post } = await serve(t, app.use('/api/chat', toNodeHandler(newChat())))
      const reply = await post('/api/chat', MESSAGE)
      assert.match(reply.text, /Hello\./)
      assert.deepEqual(reply.headers['set-cookie'], ['seen=1; Path=/'])
      assert.equal(JSON.parse((await ask({ path: '/api/chat/c1' })).text)[0].parts[0].text, 'Grüß dich')
      assert.equal((await ask({ path: '/api/chat/c1/stream' })).status, 204)
    })
  }

  test('a form that Express has parsed does not pass for JSON', async (t) => {
    const express = await load()
    const { post } = await serve(t, express().use(express.urlencoded(), toNodeHandler(newChat())))
    assert.equal((await post('/', 'id=c1', { 'content-type': 'application/x-www-form-urlencoded' })).status, 415)
  })

  test('the handler sees the whole path, and errors go to the error middleware', async (t) => {
    const echo = toNodeHandler(({ url }) => new Response(new URL(url).pathname))
    const app = (await load())()
      .use('/echo', echo)
      .use('/eaten', (req, _res, next) => text(req).then(() => next()), echo)
      .use((error, _req, res, _next) => res.status(502).end(error.message))
    const { ask, post } = await serve(t, app)
    assert.equal((await ask({ path: '/echo/a' })).text, '/echo/a')
    const { status, text: message } = await post('/eaten', '{}')
    assert.equal(status, 502)
    assert.match(message, /Put this route before what reads it/)
  })
})
