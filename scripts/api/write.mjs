// Writes API.md from the declarations of the last build.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { readPublicTypes } from './declarations.mjs'
import { reportOf } from './report.mjs'

const root = fileURLToPath(new URL('../..', import.meta.url))
writeFileSync(join(root, 'API.md'), reportOf(readPublicTypes(root)))
