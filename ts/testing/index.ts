export { type ReplayedRequest, type ReplayModel, type ReplayOptions, replay } from './replay.js'
export { type Replier, type ScriptedModel, type ScriptedReply, scripted } from './scripted.js'
export { type StoreCase, type StoreSuiteOptions, storeSuite } from './store-suite.js'
export { testContext } from './test-context.js'
