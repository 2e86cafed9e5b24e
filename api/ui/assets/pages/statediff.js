// Which resources differ between two versions of a state. Each comparison reads
// both versions and enters the audit trail, so it is made on request, and never polled.
import { query, request, session, slowly } from '../api.js';
import { showDialog } from '../action.js';
import { h, patch } from '../dom.js';
import { muted, sentence } from '../parts.js';

const longestList = 1000;

// compareForm takes the versions newest first.
export function compareForm(name, versions) {
  if (session.role !== 'admin' || !(versions?.length > 1)) return '';
  const choice = (end, chosen) => h('select', { name: end, 'aria-label': `Compare ${end}` },
    versions.map((v) => h('option', { 'data-key': v.version, value: v.version, selected: v === chosen }, `version ${v.version}`)));
  const onsubmit = (event) => {
    event.preventDefault();
    showDiff(name, Object.fromEntries(new FormData(event.target)));
  };
  return h('form.compare', { onsubmit }, choice('from', versions[1]), muted('to'), choice('to', versions[0]), h('button', 'Compare'));
}

export async function showDiff(name, { from, to }) {
  const content = h('div', { role: 'status' }, h('p', 'Comparing…'));
  const dialog = showDialog(from ? `From version ${from} to ${to}` : `Changes in version ${to}`, content,
    h('div.buttons', h('button', { autofocus: true, onclick: () => dialog.close() }, 'Close')));
  try {
    const diff = await (await request('GET', `/v1/state-diff${query({ state: name, from, to })}`, { signal: slowly() })).json();
    const lists = [list('Added', 'add', diff.added), list('Changed', 'change', diff.changed), list('Removed', 'destroy', diff.removed)];
    patch(content, lists.some(Boolean) ? lists : h('p', 'No resource or output differs.'));
  } catch (error) {
    patch(content, h('p.failure', sentence(error.message)));
  }
}

const list = (title, look, addresses) => addresses.length > 0 && h('section.addresses',
  h(`h3.${look}`, `${title} (${addresses.length})`),
  h('ul', addresses.slice(0, longestList).map((address) => h('li', h('code', address)))),
  addresses.length > longestList && muted('and more, which atoll states diff lists'));
