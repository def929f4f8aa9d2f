// Draws docs/trace.png, the README's picture of a trace. Needs Chromium, and a build.
import { join } from 'node:path'
import { test } from 'node:test'
import { TraceLogger } from 'runspool'
import { launch, open } from '../__test__/support/browser.mjs'
import { incident, resolveIncident } from '../__test__/support/incident.mjs'
import { ROOT, tempDir } from '../__test__/support/index.mjs'

test('the screenshot', async (t) => {
  const trace = new TraceLogger({ outputDir: tempDir() })
  await resolveIncident((await incident(t, 1))({ hooks: [trace] }), 'checkout-incident', 4000)
  const browser = await launch()
  const view = { viewport: { width: 1360, height: 884 }, deviceScaleFactor: 1.5 }
  const page = await open(t, browser, await trace.flush(), view)
  t.after(() => browser.close())
  await page.getByRole('treeitem').filter({ hasText: '→ search_logs' }).last().click()
  await page.screenshot({ path: join(ROOT, 'docs', 'trace.png') })
})
