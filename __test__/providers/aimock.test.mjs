// Against a server that we did not write.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Agent } from 'runspool'
import { APIS, providerFor } from '../support/apis.mjs'
import { anyTool, record, withoutPeers } from '../support/index.mjs'

const skip = withoutPeers('@copilotkit/aimock')

for (const api of APIS) {
  test(`${api}: two calls make a round trip through aimock`, { skip }, async (t) => {
    const { LLMock } = await import('@copilotkit/aimock')
    const mock = new LLMock({ host: '127.0.0.1', port: 0, chunkSize: 4 })
    const toolCalls = ['Tromsø', '東京'].map((city) => ({ name: 'weather', arguments: JSON.stringify({ city }) }))
    // aimock reads each API's history into one form, so the answer shows that it understood the results.
    mock.onMessage('weather', ({ messages }) => {
      const results = messages.filter(({ role }) => role === 'tool').map(({ content }) => content)
      return results.length > 0 ? { content: results.join(' and ') } : { toolCalls }
    })
    await mock.start()
    t.after(() => mock.stop())

    const tools = [anyTool('weather', ({ city }) => `dry in ${city}`)]
    const agent = new Agent({ llm: providerFor(api, mock.url), systemPrompt: 'Be brief.', tools })
    const tokens = record(agent, 'agent.token')
    const { answer, stats } = await agent.run('How is the weather?')
    assert.equal(answer, 'dry in Tromsø and dry in 東京')
    assert.equal(tokens.map(({ data }) => data).join(''), answer)
    assert.deepEqual([stats.iterations, stats.toolCalls], [2, 2])
  })
}
