// Connections. Proxies and certificates come from the environment, so their calls are made by a child process.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import http from 'node:http'
import https from 'node:https'
import { test } from 'node:test'
import { fileURLToPath } from 'node:url'
import { Agent } from 'runspool'
import { eventsOf, startApi } from '../support/apis.mjs'
import { anyTool, runScript } from '../support/index.mjs'
import { frame } from '../wire/server.mjs'

// Its first label is too long for DNS, so a call that passes the proxy by fails with no query sent.
const REMOTE = `${'x'.repeat(64)}.invalid`
const NO_PROXIES = Object.fromEntries(
  ['HTTP_PROXY', 'HTTPS_PROXY', 'ALL_PROXY', 'NO_PROXY']
    .flatMap((name) => [name, name.toLowerCase()])
    .map((name) => [name, undefined]),
)
const tlsFile = (name) => fileURLToPath(new URL(`../wire/tls/${name}`, import.meta.url))

/** Answers any request with `text`, and refuses tunnels. */
async function listen(t, server, text) {
  const seen = []
  server.on('request', (req, res) => {
    seen.push(req)
    const events = eventsOf('chat', text).map((event) => frame('chat', event, 'chatcmpl-1'))
    req.resume().on('end', () => res.writeHead(200, { 'content-type': 'text/event-stream' }).end(events.join('')))
  })
  server.on('connect', (req, socket) => {
    seen.push(req)
    socket.on('error', () => {}).end('HTTP/1.1 403 Forbidden\r\n\r\n')
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close())
  return { host: `127.0.0.1:${server.address().port}`, seen }
}

/** The answer, or the error's code and message. */
async function call(baseURL, env) {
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

test("https_proxy is asked for a tunnel without the key, and a refusal does not show the proxy's password", async (t) => {
  const proxy = await listen(t, http.createServer(), 'Unused')
  const outcome = await call(`https://${REMOTE}`, { https_proxy: `http://me:hunter2@${proxy.host}` })
  assert.match(outcome, /^network: .*proxy/)
  assert.doesNotMatch(outcome, /hunter2/)
  const [{ method, url, headers }] = proxy.seen
  assert.deepEqual([method, url, headers.authorization], ['CONNECT', `${REMOTE}:443`, undefined])
})

test('a private CA is trusted once NODE_EXTRA_CA_CERTS names it', async (t) => {
  const [cert, key] = ['loopback.pem', 'loopback-key.pem'].map((name) => readFileSync(tlsFile(name)))
  const { host, seen } = await listen(t, https.createServer({ cert, key }), 'Trusted')
  assert.match(await call(`https://${host}`, { NODE_EXTRA_CA_CERTS: undefined }), /^network: .*NODE_EXTRA_CA_CERTS/)
  assert.deepEqual(seen, [])
  assert.equal(await call(`https://${host}`, { NODE_EXTRA_CA_CERTS: tlsFile('ca.pem') }), 'Trusted')
})

test('a request that meets a connection being closed after a reply is sent again, once', async (t) => {
  const hangUp = (_, res) => void res.destroy()
  const look = { calls: [['look']] }
  const replies = [hangUp, look, hangUp, 'Done', look, hangUp]
  const { llm, requests } = await startApi(t, 'chat', replies, { retry: { maxRetries: 0 } })
  const agent = new Agent({ llm, tools: [anyTool('look')] })
  await assert.rejects(agent.run('No reply came before this'), { code: 'network' })
  assert.equal((await agent.run('Go')).answer, 'Done')
  await assert.rejects(agent.run('Go'), { code: 'network', attempts: 1 })
  assert.equal(requests.length, 7)
})
