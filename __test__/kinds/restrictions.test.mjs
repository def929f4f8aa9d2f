import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { Agent } from 'runspool'
import { cast, child, echo, spawning, toolNames } from '../support/cast.mjs'
import { anyTool, tempDir } from '../support/index.mjs'
import { warningsOf } from '../support/warnings.mjs'

const tools = ['Read', 'Write', 'Bash', 'git_push'].map((name) => anyTool(name))
const ALL = 'Read Write Bash git_push spawn_subagent'
const allBut = (...names) =>
  ALL.split(' ')
    .filter((name) => !names.includes(name))
    .join(' ')

/** Loads a file with this front matter, and gives the tools that its sub-agent is offered. */
async function load(frontMatter) {
  const subAgentsDir = tempDir()
  const head = frontMatter.startsWith('{') ? frontMatter : `description: Helps\n${frontMatter}`
  writeFileSync(join(subAgentsDir, 'aide.md'), `---\n${head}\n---\nHelp.\n`)
  const { llm, asked } = cast({ agent: [spawning('aide'), echo], aide: ['Done'] })
  let agent
  const warnings = await warningsOf(() => {
    agent = new Agent({ llm, tools, subAgentsDir })
  })
  const [definition] = agent.subAgentManager.getDefinitions()
  if (definition) await agent.run('Go')
  return { definition, offered: definition && toolNames(asked('aide')[0]).join(' '), told: warnings.join('\n') }
}

// Each row has front matter, the tools that it leaves, and what the warning names if there is one.
for (const [frontMatter, expected, warning] of [
  ['tools: *\nmodel: any\ncolor: red\nreadonly: false\ndisabled: no\npermissionMode: default\nagents: *', ALL],
  ['tools: *\ndisallowedTools: write, git_*', allBut('Write', 'git_push')],
  ['tools: *\ndisallowed-tools:\n- mcp__git__push\n- Task', allBut('git_push', 'spawn_subagent')],
  ['tools: *\nexclude_tools: [mcp__git]\ndeny: Bash', allBut('git_push', 'Bash')],
  ['tools: *\nblockedTools: git/*', allBut('git_push')],
  ...['mcp_git_push', 'mcp_git_*', 'git__push', '"@git/push"', '"@git"', 'Mcp(git:push)'].map((name) => [
    `tools: *\ndisallowedTools: ${name}`,
    allBut('git_push'),
  ]),
  ['tools: *\ndisabled: [Bash]\ndisable: [Write]', allBut('Bash', 'Write')],
  ['tools: *\ndisabled:\nenabled: y\ndisable: n', ALL],
  ['tools: *\ndisabled: for now', undefined, /`disabled` .*not loaded/],
  ['tools: *\nenabled: never', undefined, /`enabled` .*not loaded/],
  ['{ "description": "d", "tools": "*",\n  "deniedTools": ["Write"] }', allBut('Write')],
  ['tools: [*, !Write]', allBut('Write')],
  ['tools: * except Write, Bash', allBut('Write', 'Bash')],
  ['tools:\n  "*": true\n  write: false', allBut('Write')],
  ['tools:\n  "*": false\n  Read: true', 'Read'],
  ['tools: Read, Bash(git * main)', 'Read', /line 3: `Bash\(git \* main\)` grants no tool/],
  ['tools: [Read, Bash(a, *, b)]', 'Read', /grants no tool/],
  ['tools: Read, Bash (git * main', 'Read', /grants no tool/],
  ['tools: *\ndisallowedTools: Bash(rm *)', allBut('Bash'), /line 4: .*all of `Bash`/],
  ['tools: *\ndisallowedTools: Bash(rm, Write', '', /all of `\*`/],
  ['tools: Read\nx: &bad [Write]\ndeny: *bad', '', /`deny` is not a list/],
  ['tools: *\nallowed-tools: Read', 'Read', /`allowed-tools` only narrows/],
  ['tools: Read\nallowedTools: *', 'Read', /only narrows/],
  ['tools: *\npermission:\n  edit: deny\n  task: deny\n  read: allow', allBut('Write', 'spawn_subagent')],
  ['tools: *\npermission:\n  edit: ask', allBut('Write'), /`edit` outright/],
  ['tools: *\npermission:\n  bash:\n    "*": allow\n    "rm *": deny', allBut('Bash'), /`bash` outright/],
  ['tools: Read, Write\npermission: { "*": deny, read: allow }', 'Read'],
  ['tools: *\npermissions:\n  - { action: shell, resource: "*", effect: deny }', allBut('Bash')],
  ['tools: *\npermissions:\n  allow: [Read]\n  deny: [Write]', allBut('Write')],
  ['tools: Read, git_*\npermissions: some', 'Read', /`permissions` cannot be enforced/],
  ['tools: Read, Write, git_*\nreadonly: true', 'Read', /line 4: `readonly`/],
  ['tools: *\npermissionMode: plan', '', /`permissionMode`/],
  ['tools: *\nhooks:\n  PreToolUse:\n    - matcher: Bash|git_.*', allBut('Bash', 'git_push'), /`Bash` is disallowed/],
  ['tools: *\nhooks:\n  PreToolUse:\n    - command: check', '', /`\*` is disallowed/],
  ['tools: *\nhooks:\n  Stop: []', ALL, /`hooks` is not run/],
  ['tools: *\nagents: [other]', allBut('spawn_subagent'), /`agents`/],
  ['tools: *\ntimeout_mins: 5', ALL, /line 4: `timeout_mins` is not enforced/],
  ['tools: *\ndisalowedTools: Write', ALL, /`disalowedTools` is not enforced/],
  ['tools: *\ndisable: true', undefined, /`disable` .*not loaded/],
  ['tools: *\nmode: primary', undefined, /`mode` .*not loaded/],
  ['model: any', '', /no `tools` line.*"aide"/],
  ['tools: []', ''],
]) {
  test(`a file with ${JSON.stringify(frontMatter)}`, async () => {
    const { offered, told } = await load(frontMatter)
    assert.equal(offered, expected)
    assert.match(told, warning ?? /^$/)
  })
}

test('the lowest limit on turns counts, however it is spelt', async () => {
  assert.equal((await load('tools: []\nmax_turns: 3')).definition.maxIterations, 3)
  assert.equal((await load('tools: []\nmaxIterations: 4\nsteps: 9')).definition.maxIterations, 4)
})

for (const granted of [['*'], ['spawn_subagent']]) {
  test(`a sub-agent with ${granted} can neither call a disallowed tool nor hand it down`, async () => {
    const ran = []
    const { llm, asked } = cast({
      agent: [spawning('lead'), echo],
      lead: [{ toolCalls: [{ name: 'wipe' }] }, spawning('aide'), echo],
      aide: [{ toolCalls: [{ name: 'wipe' }] }, 'Done'],
    })
    const subAgents = [child('lead', { tools: granted, disallowedTools: ['wi*'] }), child('aide', { tools: ['*'] })]
    await new Agent({ llm, tools: [anyTool('read'), anyTool('wipe', () => ran.push('wipe'))], subAgents }).run('Go')
    assert.deepEqual(toolNames(asked('aide')[0]), ['read', 'spawn_subagent'])
    assert.deepEqual(ran, [])
  })
}

test('in a program, an entry that could match no tool is refused', () => {
  for (const entry of ['Bash(rm *)', 'Write, Edit']) {
    const subAgents = [child('aide', { disallowedTools: [entry] })]
    assert.throws(() => new Agent({ subAgents }), { code: 'invalid_argument', message: /disallowedTools\[0\]/ })
  }
})

test("a disallowed name that no tool has is warned of once, unless it is an alias or not the author's", async () => {
  const subAgentsDir = tempDir()
  const head = 'description: d\ntools: Read, !Bsah\ndisallowedTools: Wirte, mcp__git__push, Task\nreadonly: true'
  writeFileSync(join(subAgentsDir, 'filed.md'), `---\n${head}\n---\nHelp.\n`)
  const subAgents = [child('coded', { tools: ['*'], disallowedTools: ['write', 'gti_*', 'read_result', 'added'] })]
  const { llm } = cast({ agent: ['One', 'Two'] })
  const agent = new Agent({ llm, tools, subAgents, subAgentsDir })
  await warningsOf(() => {})
  const told = await warningsOf(async () => {
    for (const input of ['a', 'b']) await agent.run(input, { sessionId: 's', tools: [anyTool('added')] })
  })
  assert.deepEqual(
    told.map((text) => text.split(', but no tool')[0]),
    ['The sub-agent "coded" is disallowed "gti_*"', 'The sub-agent "filed" is disallowed "Bsah", "Wirte"'],
  )
})
