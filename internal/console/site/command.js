// The commands that pages suggest.

import { namespace } from './address.js';
import { shellWord } from './format.js';

/**
 * A command line for the open namespace, safe to paste whatever its arguments hold.
 * @param {string} verb such as "queue send"
 * @param {string[]} words
 */
export function sluice(verb, ...words) {
  const flags = namespace && namespace !== 'default' ? ['--namespace', shellWord(namespace)] : [];
  const endOfFlags = words.some((word) => word.startsWith('-')) ? ['--'] : [];
  return ['sluice', verb, ...flags, ...endOfFlags, ...words.map(shellWord)].join(' ');
}
