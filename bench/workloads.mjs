/**
 * `runs` runs, in a row unless `together`. Each calls the tool `steps` times, then answers in `tokens` tokens that
 * come `delay` ms apart. The `warmUps` before them are not measured; with none, the import is.
 */
export const WORKLOADS = {
  loop: { runs: 100, steps: 10, tokens: 50, warmUps: 10 },
  stream: { runs: 10, steps: 0, tokens: 5000, warmUps: 1 },
  fanout: { runs: 500, steps: 3, tokens: 100, warmUps: 10, delay: 10, together: true },
  long: { runs: 1, steps: 200, tokens: 50, warmUps: 5, resultBytes: 4096 },
  cold: { runs: 1, steps: 1, tokens: 50, warmUps: 0 },
}

/** The frameworks that runspool is compared with, and the packages that an app installs for each. */
export const PEERS = {
  pi: { label: 'pi', packages: ['@earendil-works/pi-agent-core', '@earendil-works/pi-ai'] },
  'openai-agents': { label: 'OpenAI Agents', packages: ['@openai/agents', 'zod'] },
  'ai-sdk': { label: 'AI SDK', packages: ['ai', '@ai-sdk/openai-compatible', 'zod'] },
  mastra: { label: 'Mastra', packages: ['@mastra/core', 'zod'] },
  langchain: { label: 'LangChain', packages: ['langchain', '@langchain/core', '@langchain/openai', 'zod'] },
}

export const OURS = ['runspool', 'runspool-full']
export const ADAPTERS = [...OURS, 'bare', ...Object.keys(PEERS)]

export const labelOf = (adapter) => PEERS[adapter]?.label ?? adapter
