// Start this twice. Stop or kill either at any moment, and the other goes on with its runs.
import { NativeConnection, Worker } from '@temporalio/worker'
import { createActivities, workflowsPath } from 'runspool/temporal'
import { address, agent, taskQueue } from './agent.mjs'

const connection = await NativeConnection.connect({ address })
const worker = await Worker.create({ connection, taskQueue, workflowsPath, activities: createActivities(agent) })
console.log('Ready')
await worker.run()
await connection.close()
