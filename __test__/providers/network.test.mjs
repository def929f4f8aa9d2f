// Connections. Proxies and certificates come from the environment, so their calls are made by a child process.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import http from 'node:http'
import http2 from 'node:http2'
import https from 'node:https'
import net from 'node:net'
import { test } from 'node:test'
import { gzipSync } from 'node:zlib'
import { Agent } from 'runspool'
import { eventsOf, providerFor, startApi } from '../support/apis.mjs'
import { anyTool, runScript } from '../support/index.mjs'
import { certified, tlsFile } from '../support/tls.mjs'
import { frame } from '../wire/server.mjs'

// Its first label is too long for DNS, so a call that passes the proxy by fails with no query sent.
const REMOTE = `${'x'.repeat(64)}.invalid`
const NO_PROXIES = Object.fromEntries(
  ['HTTP_PROXY', 'HTTPS_PROXY', 'ALL_PROXY', 'NO_PROXY']
    .flatMap((name) => [name, name.toLowerCase()])
    .map((name) => [name, undefined]),
)

/** Answers with `text` any request that `intercept` leaves, and refuses tunnels unless they can lead to `exit`. */
async function listen(t, server, text, { intercept, exit, refusal = '403 Forbidden' } = {}) {
  const seen = []
  server.on('request', (req, res) => {
    seen.push(req)
    if (intercept?.(req, res, seen.length)) return
    const events = eventsOf('chat', text).map((event) => frame('chat', event, 'chatcmpl-1'))
    req.resume().on('end', () => res.writeHead(200, { 'content-type': 'text/event-stream' }).end(events.join('')))
  })
  server.on('connect', (req, socket) => {
    seen.push(req)
    socket.on('error', () => {})
    if (!exit) return socket.end(`HTTP/1.1 ${refusal}\r\n\r\n`)
    socket.write('HTTP/1.1 200 OK\r\n\r\n')
    const onward = net.connect(exit.port, '127.0.0.1').on('error', () => {})
    socket.pipe(onward).pipe(socket)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close())
  const { port } = server.address()
  return { host: `127.0.0.1:${port}`, port, seen }
}

/** Windows ignores the case of a variable's name, and of two that differ only so, Node passes on the upper-case one. */
const spelt = (name) => (process.platform === 'win32' ? name.toUpperCase() : name)

/** The answer, or the error's code and message. */
async function call(baseURL, variables) {
  const env = Object.fromEntries(Object.entries(variables ?? {}).map(([name, value]) => [spelt(name), value]))
  const source = `
    import { Agent, OpenAIProvider } from 'runspool'
    const llm = new OpenAIProvider({ model: 'm', apiKey: 'sk-key', baseURL: process.argv[1], retry: { maxRetries: 0 } })
    console.log(await new Agent({ llm }).run('Go').then((it) => it.answer, (it) => it.code + ': ' + it.message))`
  const { stdout, stderr } = await runScript(source, { args: [baseURL], env: { ...NO_PROXIES, ...env } })
  return stdout.trim() || stderr
}

test('HTTP_PROXY carries a call, unless the host is loopback or in NO_PROXY', async (t) => {
  const proxy = await listen(t, http.createServer(), 'By proxy')
  const local = await listen(t, http.createServer(), 'Direct')
  const env = { HTTP_PROXY: `http://me:pw@${proxy.host}` }
  assert.equal(await call(`http://${local.host}`, env), 'Direct')
  assert.match(await call(`http://${REMOTE}`, { ...env, NO_PROXY: 'other.test, .invalid' }), /^network: Could not/)
  assert.deepEqual(proxy.seen, [])

  assert.equal(await call(`http://${REMOTE}`, { ...env, NO_PROXY: 'other.test' }), 'By proxy')
  assert.equal(proxy.seen[0].url, `http://${REMOTE}/chat/completions`)
  assert.equal(proxy.seen[0].headers['proxy-authorization'], `Basic ${btoa('me:pw')}`)
})

test('NO_PROXY takes wildcards, ports and spaces', async (t) => {
  const proxy = await listen(t, http.createServer(), 'By proxy')
  const outcomeOf = (NO_PROXY) => call(`http://${REMOTE}`, { HTTP_PROXY: proxy.host, NO_PROXY })
  for (const list of ['*', '*.invalid', `${REMOTE}:80`, 'other.test invalid']) {
    assert.match(await outcomeOf(list), /^network: Could not connect to \S+\. /, list)
  }
  assert.equal(await outcomeOf(`${REMOTE}:8080`), 'By proxy')
})

test('a proxy variable that cannot be used fails the calls it would carry, and is not quoted', async () => {
  for (const value of [
    'socks5://me:hunter2@127.0.0.1:1',
    'http://me:hunter2@',
    'http://127.0.0.1:1/hunter2@127.0.0.1',
  ]) {
    const outcome = await call(`https://${REMOTE}`, { all_proxy: value })
    assert.match(outcome, new RegExp(`^invalid_argument: ${spelt('all_proxy')} is not .* NO_PROXY`), value)
    assert.doesNotMatch(outcome, /hunter2/)
  }
  assert.match(await call(`https://${REMOTE}`, { ALL_PROXY: 'socks5://127.0.0.1:1', NO_PROXY: 'invalid' }), /^network/)
})

test('a proxy that quotes the password it refuses is named, and the password is not', async (t) => {
  const intercept = ({ headers: { 'proxy-authorization': sent } }, res) =>
    res.writeHead(407).end(`Denied ${sent} ${atob(sent.slice('Basic '.length))}`)
  const proxy = await listen(t, http.createServer(), 'Unused', { intercept })
  const outcome = await call(`http://${REMOTE}`, { HTTP_PROXY: '', http_proxy: `http://me:hun t@er2@${proxy.host}` })
  assert.equal(proxy.seen[0].headers['proxy-authorization'], `Basic ${btoa('me:hun t@er2')}`)
  assert.match(outcome, /^bad_request: A proxy denied access .* Details: Denied \[redacted\] \[redacted\]$/)
})

test("a proxy's credentials are masked in the other forms it may quote", async (t) => {
  const intercept = ({ headers: { 'proxy-authorization': sent } }, res) => {
    const bytes = Buffer.from(sent.slice('Basic '.length), 'base64')
    const pair = bytes.toString()
    return res.writeHead(407).end([encodeURIComponent(pair), bytes.toString('latin1'), ...pair.split(':')].join(' '))
  }
  const proxy = await listen(t, http.createServer(), 'Unused', { intercept })
  for (const credentials of ['me:hunter2', 'me:p%40s%20s%2Fw', 'tok123456789:x', 'me:h%C3%A4nter2']) {
    const outcome = await call(`http://${REMOTE}`, { HTTP_PROXY: `http://${credentials}@${proxy.host}` })
    assert.match(outcome, /Details:( \[redacted\]){4}$/)
  }
})

test('under CGI, the proxy variable that a request can set is ignored, and the other is not', async (t) => {
  const proxy = await listen(t, http.createServer(), 'By proxy')
  const outcomeOf = (name) => call(`http://${REMOTE}`, { REQUEST_METHOD: 'GET', [name]: proxy.host })
  assert.match(await outcomeOf('HTTP_PROXY'), /^network: Could not connect to \S+\. /)
  assert.equal(await outcomeOf(process.platform === 'win32' ? 'ALL_PROXY' : 'http_proxy'), 'By proxy')
})

test("a proxy's own certificate is checked, however its scheme is written", async (t) => {
  const proxy = await listen(t, https.createServer(certified('loopback')), 'By proxy')
  const outcomeOf = (ca) => call(`http://${REMOTE}`, { HTTP_PROXY: `HTTPS://${proxy.host}`, NODE_EXTRA_CA_CERTS: ca })
  assert.match(await outcomeOf(undefined), /^network: The certificate .* of the proxy in HTTP_PROXY was refused/)
  assert.equal(await outcomeOf(tlsFile('ca.pem')), 'By proxy')
})

test("https_proxy is asked for a tunnel without the key, and a refusal does not show the proxy's password", async (t) => {
  const proxy = await listen(t, http.createServer(), 'Unused')
  const outcome = await call('https://model.invalid', { https_proxy: `http://me:hunter2@${proxy.host}` })
  assert.match(outcome, /^network: .*proxy/)
  assert.doesNotMatch(outcome, /hunter2/)
  const [{ method, url, headers }] = proxy.seen
  assert.deepEqual([method, url, headers.authorization], ['CONNECT', 'model.invalid:443', undefined])
})

test('a tunnel that is refused for its credentials fails as a forwarded call does', async (t) => {
  const proxy = await listen(t, http.createServer(), 'Unused', { refusal: '407 Proxy Authentication Required' })
  const outcome = await call('https://model.invalid', { HTTPS_PROXY: `http://me:hunter2@${proxy.host}` })
  assert.match(outcome, /^bad_request: A proxy denied access \(HTTP 407\)\. Check the user and the password/)
})

test("a plain or a TLS proxy's tunnel carries HTTP/2, and the server never sees the proxy's password", async (t) => {
  const tls = certified('remote')
  for (const [scheme, server] of [
    ['http', http.createServer()],
    ['https', https.createServer(tls)],
  ]) {
    const exit = await listen(t, http2.createSecureServer(tls), 'Tunnelled')
    const proxy = await listen(t, server, 'Unused', { exit })
    const env = { HTTPS_PROXY: `${scheme}://me:pw@${proxy.host}`, NODE_EXTRA_CA_CERTS: tlsFile('remote.pem') }
    assert.equal(await call('https://model.invalid/v1', env), 'Tunnelled')
    const secrets = ({ headers }) => [headers.authorization, headers['proxy-authorization']]
    assert.deepEqual(proxy.seen.map(secrets), [[undefined, `Basic ${btoa('me:pw')}`]])
    assert.deepEqual(exit.seen.map(secrets), [['Bearer sk-key', undefined]])
  }
})

test('a request that an HTTP/2 server refuses unread is sent again, twice at most, and no other reset is', async (t) => {
  const { NGHTTP2_REFUSED_STREAM: refused, NGHTTP2_INTERNAL_ERROR: broken } = http2.constants
  for (const [code, times, outcome, requests] of [
    [refused, 2, /^Hi$/, 3],
    [refused, 3, /^network/, 3],
    [broken, 1, /^network/, 1],
  ]) {
    const intercept = ({ stream }, _, nth) => nth <= times && !stream.close(code)
    const { host, seen } = await listen(t, http2.createSecureServer(certified('loopback')), 'Hi', { intercept })
    assert.match(await call(`https://${host}`, { NODE_EXTRA_CA_CERTS: tlsFile('ca.pem') }), outcome)
    assert.equal(seen.length, requests)
  }
})

test('redirects within the origin are followed five times at most', async (t) => {
  for (const [times, outcome] of [
    [5, /^Hi$/],
    [6, /^bad_request: .*redirected/],
  ]) {
    const intercept = (_, res, nth) => nth <= times && res.writeHead(308, { location: `${nth}/` }).end()
    const { host, seen } = await listen(t, http.createServer(), 'Hi', { intercept })
    assert.match(await call(`http://${host}`, {}), outcome)
    assert.deepEqual(seen.map(({ url }) => url).slice(5), ['/chat/1/2/3/4/5/'])
  }
})

test('a private CA is trusted once NODE_EXTRA_CA_CERTS names it', async (t) => {
  const { host, seen } = await listen(t, https.createServer(certified('loopback')), 'Trusted')
  assert.match(await call(`https://${host}`, { NODE_EXTRA_CA_CERTS: undefined }), /^network: .*NODE_EXTRA_CA_CERTS/)
  assert.deepEqual(seen, [])
  assert.equal(await call(`https://${host}`, { NODE_EXTRA_CA_CERTS: tlsFile('ca.pem') }), 'Trusted')
})

test('a request that an HTTP/2 server took before it said goodbye is not sent again', async (t) => {
  const intercept = ({ stream }) => {
    stream.session.goaway(http2.constants.NGHTTP2_NO_ERROR, stream.id)
    stream.session.destroy()
    return true
  }
  const { host, seen } = await listen(t, http2.createSecureServer(certified('loopback')), 'Hi', { intercept })
  assert.match(await call(`https://${host}`, { NODE_EXTRA_CA_CERTS: tlsFile('ca.pem') }), /^(network|bad_stream)/)
  assert.equal(seen.length, 1)
})

test('a request that the server hangs up on is sent again only as a counted, announced retry', async (t) => {
  const replies = [{ calls: [['look']] }, (_, res) => void res.destroy(), 'Done']
  for (const maxRetries of [0, 1]) {
    const { llm, requests } = await startApi(t, 'chat', replies, { retry: { maxRetries, baseDelayMs: 0 } })
    const agent = new Agent({ llm, tools: [anyTool('look')] })
    let retries = 0
    agent.on('agent.retry', () => retries++)
    const { answer, code } = await agent.run('Go').catch((error) => error)
    assert.deepEqual([answer ?? code, retries, requests.length], maxRetries ? ['Done', 1, 3] : ['network', 0, 2])
  }
})

test('llama.cpp, which reads no second request on a connection, is never sent one', async (t) => {
  const used = new Set()
  const intercept = ({ socket }, res) => {
    if (used.has(socket)) return socket.destroy()
    used.add(socket)
    res.setHeader('server', 'llama.cpp')
  }
  const { host } = await listen(t, http.createServer(), 'Hi', { intercept })
  const agent = new Agent({ llm: providerFor('chat', `http://${host}`, { retry: { maxRetries: 0 } }) })
  for (const _ of [1, 2, 3]) assert.equal((await agent.run('Go')).answer, 'Hi')
  assert.equal(used.size, 3)
})

test('a reply that is compressed unasked is read', async (t) => {
  const events = eventsOf('chat', 'Packed').map((event) => frame('chat', event, 'chatcmpl-1'))
  const intercept = (_, res) => res.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(events.join('')))
  const { host, seen } = await listen(t, http.createServer(), 'Unused', { intercept })
  assert.equal(await call(`http://${host}`, {}), 'Packed')
  assert.equal(seen[0].headers['accept-encoding'], 'identity')
})
