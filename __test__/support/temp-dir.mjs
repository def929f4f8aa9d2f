import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const dirs = []

/**
 * A new folder that lasts as long as this process. `t.after` would be too early: its hooks run in the order that they
 * were added, so the folder would go while a store or a child process that was started in it still writes there.
 */
export function tempDir() {
  if (dirs.length === 0) process.once('exit', removeAll)
  dirs.push(mkdtempSync(join(tmpdir(), 'runspool-')))
  return dirs.at(-1)
}

function removeAll() {
  for (const dir of dirs) {
    try {
      rmSync(dir, { recursive: true, force: true })
    } catch (error) {
      // A store that was never closed may be opening its file at this very moment, and Windows keeps an open file.
      if (error.code !== 'ENOTEMPTY' && process.platform !== 'win32') throw error
    }
  }
}
