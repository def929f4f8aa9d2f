import assert from 'node:assert/strict'
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { Agent, SubAgentManager } from 'runspool'
import { cast, child, echo, spawning, toolNames } from '../support/cast.mjs'
import { anyTool, runScript, says, startModel, tempDir, uses } from '../support/index.mjs'

function folder(files) {
  const dir = tempDir()
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true })
    writeFileSync(join(dir, path), text)
  }
  return dir
}

const file = (...lines) => ['---', ...lines, '---', 'Do it well.', ''].join('\n')

test('a folder is read as people save it, and its sub-agents run', async () => {
  const subAgentsDir = folder({
    'windows.md': `\uFEFF${file('description: Use when: files matter', 'tools: fs_*, grep', 'color: blue')}`.replaceAll(
      '\n',
      '\r\n',
    ),
    'nested/AGENT.md': file('description: Counts', 'tools:', '  - grep', 'maxIterations: 2', 'output: { type: array }'),
    'renamed.md': file('name: solver', 'description: Plans', 'strategy: plan-solve'),
    'README.md': 'About this folder',
    '_draft.md': 'Not ready',
    '.backup.md': 'Left by an editor',
    'notes.txt': 'Not Markdown',
  })
  const { llm, asked } = cast({ agent: [spawning('windows', 'nested'), echo], windows: ['Read'], nested: ['1', '[1]'] })
  const agent = new Agent({ llm, subAgentsDir, tools: ['fs_read', 'grep', 'wipe'].map((name) => anyTool(name)) })
  const systemPrompt = 'Do it well.'
  assert.deepEqual(agent.subAgentManager.getDefinitions(), [
    {
      name: 'nested',
      description: 'Counts',
      systemPrompt,
      tools: ['grep'],
      maxIterations: 2,
      output: { type: 'array' },
    },
    { name: 'solver', description: 'Plans', systemPrompt, tools: [], strategy: 'plan-solve' },
    { name: 'windows', description: 'Use when: files matter', systemPrompt, tools: ['fs_*', 'grep'] },
  ])
  assert.equal((await agent.run('Go')).answer, 'Read + [1]')
  assert.deepEqual(toolNames(asked('windows')[0]), ['fs_read', 'grep'])
})

test('a bad file is named with its line, and nothing of its folder is registered', () => {
  for (const [text, message] of [
    ['Just a prompt', /bad\.md\D+1\b.*front matter/],
    [file('description: Fine', 'strategy: guess'), /bad\.md\D+3\b.*strategy/],
    [file('description: Fine', '', 'maxIterations: many'), /bad\.md\D+4\b.*maxIterations/],
    [file('description: Fine', 'output: { type: lisst }'), /bad\.md\D+3\b.*output/],
  ]) {
    const manager = new SubAgentManager()
    const dir = folder({ 'a.md': file('description: Fine'), 'bad.md': text })
    assert.throws(() => manager.registerFromDirectory(dir), { code: 'invalid_argument', message })
    assert.deepEqual(manager.getDefinitions(), [])
  }
})

test('a missing folder, a name used twice and a misspelt field are refused', () => {
  const subAgentsDir = folder({ 'aide.md': file('description: Helps') })
  for (const [options, message] of [
    [{ subAgentsDir: join(subAgentsDir, 'nowhere') }, /nowhere.*does not exist/],
    [{ subAgentsDir, subAgents: [child('aide')] }, /two sub-agents named "aide"/],
    [{ subAgents: [child('aide', { tool: ['*'] })] }, /subAgents\[0\].*tool/],
  ]) {
    assert.throws(() => new Agent(options), { code: 'invalid_argument', message })
  }
})

test('a sub-agent that is registered in mid-run is offered at the next model call', async () => {
  const hire = anyTool('hire', (_, ctx) => void ctx.agent.subAgentManager.register(child('aide')))
  const { llm } = cast({ agent: [{ toolCalls: [{ name: 'hire' }] }, spawning('aide'), echo], aide: ['Helped'] })
  assert.equal((await new Agent({ llm, tools: [hire] }).run('Go')).answer, 'Helped')
})

test('the orchestrator example runs its folder of definitions', async (t) => {
  const jobs = [
    { id: 'facts', agent: 'researcher', input: 'List the changes in 2.4.0' },
    { id: 'draft', agent: 'writer', input: 'Write the notes', depends_on: ['facts'] },
    { id: 'check', agent: 'reviewer', input: 'Check the notes', depends_on: ['facts', 'draft'] },
  ]
  const { settings, requests } = await startModel(t, [
    uses(['submit_jobs', { jobs }]),
    uses(['changes_list', { version: '2.4.0' }]),
    ({ calls }) => says(calls[0].result),
    'The notes',
    '{"accurate":true,"problems":[]}',
    'The final notes',
  ])
  const env = { OPENAI_BASE_URL: settings.baseURL, OPENAI_API_KEY: settings.apiKey }
  const { stdout, stderr } = await runScript("import './examples/orchestrator/index.mjs'", { env })
  assert.match(stdout, /facts: done, draft: done, check: done\n+The final notes\n$/, stderr)
  assert.match(requests[3].body.messages.at(-1).content, /Export to CSV/)
})
