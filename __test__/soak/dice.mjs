import { createHash } from 'node:crypto'

/** Numbers in [0, 1) that follow from `seed`. */
export function dice(...seed) {
  let rolls = 0
  const roll = () => createHash('sha1').update(`${seed} ${rolls++}`).digest().readUInt32BE() / 2 ** 32
  const below = (bound) => Math.floor(roll() * bound)
  return { below, chance: (odds) => roll() < odds, pick: (list) => list[below(list.length)] }
}
