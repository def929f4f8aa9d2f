// The report of the public types, and the list of those that lack a doc comment.
import { relative } from 'node:path'

const byName = (a, b) => (a.name < b.name ? -1 : a.name > b.name ? 1 : 0)

/** Markdown, without comments or file names, so that only a change of a type shows in it. */
export function reportOf({ subpaths, symbols }) {
  const shown = new Set()
  const section = (title, lines) => `## ${title}\n\n\`\`\`ts\n${lines.join('\n\n')}\n\`\`\`\n`
  const sections = subpaths.map(({ name, exports }) =>
    section(
      name,
      exports.toSorted(byName).map(({ name, symbol, isTypeOnly }) => {
        const hidesValue = isTypeOnly && symbol.nodes.some(({ type }) => !/^TS(Interface|TypeAlias)/.test(type))
        const alias = name === symbol.name ? name : `${symbol.name} as ${name}`
        const line = `export ${hidesValue ? 'type ' : ''}{ ${alias} };`
        if (shown.has(symbol)) return line
        shown.add(symbol)
        return hidesValue || alias !== name ? `${print(symbol)}\n${line}` : print(symbol, 'export ')
      }),
    ),
  )
  const unnamed = symbols.filter((symbol) => !shown.has(symbol)).sort(byName)
  const title =
    '# Public types\n\nWritten by `npm run api`. See [Compatibility](docs/compatibility.md) before you change one.\n'
  return [
    title,
    ...sections,
    section(
      'Not exported, but part of the above',
      unnamed.map((it) => print(it)),
    ),
  ].join('\n')
}

function print({ module: { text, comments }, nodes }, prefix = '') {
  const printNode = ({ start, end }) => {
    const inside = comments.filter((comment) => comment.start > start && comment.end < end)
    const kept = [...inside, { start: end }].map((next, at) => text.slice(inside[at - 1]?.end ?? start, next.start))
    const lines = kept.join('').split(/\r?\n/)
    return prefix + lines.filter((line) => line.trim() !== '').join('\n')
  }
  return nodes.map(printNode).join('\n')
}

/**
 * Every export needs a comment, and so do the members of a class and the methods of an interface. A member that
 * overrides or implements a documented one needs none, since editors show that. Data fields may speak for themselves.
 */
export function undocumented({ subpaths, symbols }, root) {
  const exported = new Set(subpaths.flatMap(({ exports }) => exports.map(({ symbol }) => symbol)))
  const membersOf = ({ nodes }) => nodes.flatMap(({ body }) => body?.body ?? []).filter(({ key }) => key?.name)
  const parentsOf = ({ nodes }) =>
    nodes
      .flatMap((node) => [
        node.superClass,
        ...[...(node.implements ?? []), ...(node.extends ?? [])].map((it) => it.expression),
      ])
      .flatMap((parent) => symbols.filter(({ name }) => name === parent?.name))
  const documents = (symbol, name) =>
    membersOf(symbol).some(({ key, start }) => key.name === name && hasComment(symbol.module, start)) ||
    parentsOf(symbol).some((parent) => documents(parent, name))

  return symbols.flatMap((symbol) => {
    const { name, module, nodes } = symbol
    const isBare = exported.has(symbol) && !nodes.some((node) => hasComment(module, node.statementStart))
    const members = membersOf(symbol)
      .filter(({ type, kind }) => type !== 'TSPropertySignature' && kind !== 'constructor')
      .filter(({ key, accessibility }) => key.type === 'Identifier' && accessibility !== 'private')
      .filter(({ key }) => !documents(symbol, key.name))
    const source = relative(root, module.file).replace(/^dist(.*)\.d\.ts$/, 'ts$1.ts')
    const names = new Set([...(isBare ? [name] : []), ...members.map(({ key }) => `${name}.${key.name}`)])
    return [...names].map((it) => `${source}: ${it}`)
  })
}

function hasComment({ text, comments }, start) {
  const last = comments.findLast(({ end }) => end <= start)
  return last !== undefined && /^\*[\s*]*[^\s*]/.test(last.value) && text.slice(last.end, start).trim() === ''
}
