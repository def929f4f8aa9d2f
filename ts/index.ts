export { Agent } from './agent.js'
export type { AgentOptions } from './agent-options.js'
export { ToolCallEvaluator } from './builtin/evaluator.js'
export { MemoryManager } from './builtin/memory.js'
export { ErrorNotebook } from './builtin/notebook.js'
export { createReflectionHook, type ReflectionOptions } from './builtin/reflection.js'
export type { Scope } from './builtin/shelf.js'
export { TraceLogger } from './builtin/trace-logger.js'
export { AgentError, LLMNetworkError } from './errors.js'
export type { AgentEvent, AgentEventName, AgentEventPayloads, PendingAttachment, PendingCitation } from './events.js'
export { AGENT_EVENT } from './events.js'
export {
  HookEvent,
  InputEvent,
  PostActingEvent,
  PostReasoningEvent,
  PreActingEvent,
  PreReasoningEvent,
  ReasoningEvent,
} from './hook-events/index.js'
export type { AgentContext, AgentHooks, HookContext, LLMResponse, ToolOutcome } from './hooks.js'
export type { Input, MessageData, MessageInput } from './messages.js'
export type {
  Append,
  Budget,
  ContentBlock,
  ErrorCode,
  GenerateOptions,
  Lease,
  Memory,
  Message,
  ModelRequest,
  NotebookEntry,
  PlanStep,
  Pricing,
  Renewal,
  RetryOptions,
  RunStats,
  SessionInfo,
  SessionPage,
  StoredRequest,
  StoredSession,
  StoredWait,
  StoredWaitPage,
  StoreQuery,
  TokenUsage,
  ToolCall,
  ToolErrorCode,
  ToolSpec,
  ToolStats,
  TrajectoryEventKind,
  UserInteraction,
  Wait,
  WaitKind,
} from './protocol.js'
export type { ChatContext, ChatReply, CustomProvider, LLMService, Provider, ProviderOptions } from './providers.js'
export { AnthropicProvider, FallbackProvider, OpenAIProvider } from './providers.js'
export type { ResumeOptions, Run, RunOptions, RunResult } from './run.js'
export type { Schema } from './schema.js'
export type { SessionStore } from './session-store.js'
export type { Page, Sessions } from './sessions.js'
export { MemoryStore, SqliteStore } from './stores.js'
export type { FusionOptions, OrchestratorOptions, PlannerOptions, PlanOptions } from './strategies.js'
export { FusionAgent, OrchestratorAgent, PlannerAgent, PlanSolveAgent, ReActAgent } from './strategies.js'
export { type SubAgentDefinition, SubAgentManager } from './sub-agents.js'
export { type Tool, type ToolContext, ToolRegistry, tool, toolResult } from './tools.js'
export type { TrajectoryEvent } from './trajectory.js'
