// Speaks AG-UI with no library, so that it needs no build. In an app, use HttpAgent from @ag-ui/client.
const $ = (selector) => document.querySelector(selector)
let messages = []
let interrupts = []

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

function render(status = '', isBusy = false) {
  const lines = messages.flatMap(({ role, content, toolCalls = [] }) => [
    ...(content ? [[role, content]] : []),
    ...toolCalls.map((call) => ['tool', `${call.function.name} ${call.function.arguments}`]),
  ])
  $('#messages').replaceChildren(...lines.map(([className, text]) => element('p', { className }, text)))
  $('#waits').replaceChildren(...(isBusy ? [] : interrupts.map(card)))
  $('#status').textContent = status
  $('fieldset').disabled = isBusy || interrupts.length > 0
  $('input').focus()
}

/** An approval, or a call that a crash cut off. The first field of its schema takes the yes or no. */
function card({ id, reason, message, metadata, responseSchema }) {
  const { name, args } = metadata.runspool.toolCall
  const button = (label, isYes) => {
    const resume = [{ interruptId: id, status: 'resolved', payload: { [responseSchema.required[0]]: isYes } }]
    return element('button', { onclick: () => send({ resume }) }, label)
  }
  const [yes, no] = reason === 'tool_call' ? ['Approve', 'Deny'] : ['Run it again', 'Leave it']
  const question = element('p', {}, `${message}\n${name} ${JSON.stringify(args)}`)
  return element('div', { className: 'wait' }, question, button(yes, true), button(no, false))
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader()
  let unread = ''
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (unread + chunk.value).split('\n\n')
    unread = frames.pop()
    for (const frame of frames) if (frame.startsWith('data:')) yield JSON.parse(frame.slice(5))
  }
}

/** With nothing to say, this joins the thread as it stands. A request is safe to repeat, so a broken one is. */
async function send(fields) {
  const body = JSON.stringify({ threadId: 'main', runId: crypto.randomUUID(), messages: [], ...fields })
  render('Working…', true)
  try {
    const response = await fetch('/chat', { method: 'POST', headers: { 'content-type': 'application/json' }, body })
    if (!response.ok) return render(`The server answered ${response.status}. Reload the page.`)
    for await (const event of eventsOf(response)) {
      if (event.type === 'MESSAGES_SNAPSHOT') messages = event.messages
      if (event.type === 'TEXT_MESSAGE_START') messages.push({ role: 'assistant', content: '' })
      if (event.type === 'TEXT_MESSAGE_CONTENT') messages.at(-1).content += event.delta
      if (event.type === 'RUN_FINISHED' || event.type === 'RUN_ERROR') {
        interrupts = event.outcome?.interrupts ?? []
        return render(event.message)
      }
      render('Working…', true)
    }
  } catch (error) {
    console.warn(error)
  }
  render('Reconnecting…', true)
  setTimeout(send, 1000, fields)
}

$('form').onsubmit = (event) => {
  event.preventDefault()
  send({ messages: [{ id: crypto.randomUUID(), role: 'user', content: $('input').value }] })
  $('input').value = ''
}

send()
