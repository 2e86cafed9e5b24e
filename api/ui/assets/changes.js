// The view of what a plan changes. A plan may have thousands of resources, so each group shows
// only its first few until more are asked for, and attributes become elements when they are opened.
import { get, sleep } from './api.js';
import { h, patch } from './dom.js';
import { actions, count, empty, muted, sentence } from './parts.js';

const firstRows = 50;
const moreRows = 500;

export function changesView(id, signal) {
  const card = h('section.card', { id: 'changes' }, h('h2', 'Changes'), empty('Loading…'));
  (async () => {
    while (!signal.aborted) {
      try {
        return card.replaceChildren(...browser(await get(`/v1/runs/${id}/changes`, signal)));
      } catch (error) {
        patch(card, h('h2', 'Changes'), empty(sentence(error.message)));
        if (!error.transient) return;
        await sleep(2000);
      }
    }
  })();
  return card;
}

const isOutput = (change) => change.address.startsWith('output.');

function browser({ items, omitted, values_withheld: withheld }) {
  const severalDirs = items.some((change) => change.dir !== items[0].dir);
  const texts = new Map(items.map((change) => [change, searchText(change)]));
  const list = h('div');
  const matches = h('span.muted.nowrap', { id: 'found', role: 'status' });
  const search = h('input', { type: 'search', placeholder: 'Search the changes', 'aria-label': 'Search the changes', oninput: draw });

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = items.filter((change) => words.every((word) => texts.get(change).includes(word)));
    const groups = Map.groupBy(found, (change) => (isOutput(change) ? 'output' : change.action));
    const row = (change) => changeRow(change, { severalDirs, withheld, open: found.length === 1 });
    patch(matches, words.length > 0 && `${found.length.toLocaleString('en')} of `, items.length.toLocaleString('en'));
    list.replaceChildren(...Object.keys(actions).filter((name) => groups.has(name)).map((name) => group(name, groups.get(name), row)));
    if (!found.length) list.append(empty(items.length ? 'No change matches.' : 'The plan changes nothing.'));
  }

  draw();
  const notes = [
    withheld && 'Values are left out, because the workflow does not let Terraform print this plan straight into the log.',
    omitted && `The plan is too large to list in full. The log has ${count(omitted, 'more change')}.`,
  ].filter(Boolean);
  return [h('div.log-tools', h('span.log-status', h('h2', 'Changes'), matches), h('span.log-search', search)), ...notes.map((note) => h('p.remark', note)), list];
}

const searchText = (change) => [change.dir, change.address, change.moved_from, ...(change.attributes ?? []).flatMap((a) => [a.path, a.before, a.after])].join('\n').toLowerCase();

function group(name, changes, row) {
  const rows = h('div');
  const more = h('button', { onclick: () => show(moreRows) });
  const footer = h('div.pager', more);
  function show(n) {
    rows.append(...changes.slice(rows.children.length, rows.children.length + n).map(row));
    const left = changes.length - rows.children.length;
    if (left) patch(more, `Show ${Math.min(left, moreRows)} more`, left > moreRows && ` of ${left.toLocaleString('en')}`);
    else footer.remove();
  }
  const section = h('section.group', { 'data-action': name },
    h(`h3.${actions[name].look}`, actions[name].title, ' ', muted(changes.length.toLocaleString('en'))), rows, footer);
  show(firstRows);
  return section;
}

function changeRow(change, { severalDirs, withheld, open }) {
  const { sign, look } = actions[change.action];
  const remarks = [
    severalDirs && `in ${change.dir}`, change.moved_from && `moved from ${change.moved_from}`,
    change.imported && change.action !== 'import' && 'imported', change.deposed && `deposed object ${change.deposed}`,
  ].filter(Boolean);
  const row = h('details', { open }, h('summary', h(`span.sign.${look}`, sign), h('span', h('code', change.address), ' ', muted(remarks.join(', ')))));
  row.addEventListener('toggle', () => row.append(attributes(change, withheld)), { once: true });
  return row;
}

function attributes({ action, attributes = [], omitted }, withheld) {
  const line = (a) => h('div', h('dt', h('code', a.path)), h('dd', values(a, action, withheld), a.forces_replacement && [' ', h('span.badge.bad', 'forces replacement')]));
  return h('div.attributes', h('dl', attributes.map(line)),
    omitted ? muted(`The log has ${count(omitted, 'more attribute')}.`) : !attributes.length && muted('No attribute changes.'));
}

function values(a, action, withheld) {
  if (a.sensitive) return muted('(sensitive value)');
  if (withheld) return muted('(not shown)');
  const [before, after] = [h('code.destroy', a.before ?? 'null'), a.unknown ? muted('(known after apply)') : h('code.add', a.after ?? 'null')];
  if (action === 'delete') return before;
  return a.before || !['create', 'read'].includes(action) && !a.unknown ? [before, muted(' → '), after] : after;
}
