// Opens files in headless Chromium.
import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { chromium } from 'playwright-core'
import { unless } from './needs.mjs'

const executablePath = process.env.PATH.split(delimiter)
  .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)))
  .find(existsSync)

/** For the `skip` option of a test: false, or the reason. */
export const skip = unless(executablePath, 'needs Chromium: apt-get install chromium')

export function launch() {
  return chromium.launch({ executablePath })
}

/** A page that fails the test if it throws, logs an error, opens a dialog or asks for anything but a file. */
export async function open(t, browser, path, options) {
  const context = await browser.newContext({ offline: true, viewport: { width: 1360, height: 900 }, ...options })
  const page = await context.newPage()
  const faults = []
  page.on('pageerror', (error) => faults.push(error.stack))
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()))
  page.on('dialog', (dialog) => faults.push(dialog.message()) && dialog.dismiss())
  page.on('request', (request) => /^(file|data):/.test(request.url()) || faults.push(request.url()))
  t.after(async () => {
    await context.close()
    assert.deepEqual(faults, [])
  })
  await page.goto(pathToFileURL(path).href)
  assert.deepEqual(faults, [])
  return page
}
