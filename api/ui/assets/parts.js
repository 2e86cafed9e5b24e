// Components that several pages use.
import { query, root } from './api.js';
import { h } from './dom.js';

export const words = (name) => name.replaceAll('_', ' ');
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
// sentence leaves the case of a first word such as a file's name.
export const sentence = (text) => (/^\S*[./_]\w/.test(text) ? text : capital(text)).replace(/[^.\s]$/, '$&.');
export const count = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
export const muted = (...text) => h('span.muted', text);
export const below = (...text) => h('div.below', text);
export const empty = (text) => h('p.empty', text);

// prose formats text in backticks as code.
export const prose = (text) => text.split('`').map((part, i) => (i % 2 ? h('code', part) : part));

export function heading(title, about, ...buttons) {
  return h('div.heading', { 'data-key': 'heading' }, h('div', h('h1', title), about && h('p', about)), h('div.buttons', buttons));
}

export const card = (title, ...content) => h('section.card', { 'data-key': title }, title && h('h2', title), content);

export const fact = (label, value) => value && h('div', { 'data-key': label }, h('dt', label), h('dd', value));

const tones = {
  good: ['succeeded', 'applied', 'up', 'open', 'done', 'merged', 'in_sync', 'no_changes'],
  busy: ['running', 'planning', 'applying', 'planned', 'leader', 'locked'],
  warn: ['waiting', 'behind', 'outdated', 'cordoned', 'draining', 'unfit', 'stopping', 'stopped', 'aborted', 'lapsed', 'doubtful', 'unconfirmed',
    'awaiting_dependency', 'unapplied', 'unmerged', 'closed_unmerged', 'drifted'],
  bad: ['failed', 'plan_failed', 'apply_failed', 'check_failed', 'interrupted', 'in_doubt', 'down', 'halted', 'refused'],
};

export const tone = (state) => Object.keys(tones).find((name) => tones[name].includes(state)) ?? 'plain';
export const badge = (state, text = words(state)) => h(`span.badge.${tone(state)}`, text);
export const runState = (run) => (run.stopping ? 'stopping' : run.cause === 'awaits_dependency' ? 'waiting' : run.state);
export const runBadge = (run) => badge(run.in_doubt ? 'in_doubt' : runState(run));

export function duration(ms) {
  const s = Math.max(ms, 0) / 1000;
  if (s > 0 && s < 0.1) return `${Math.round(ms)} ms`;
  if (s < 60) return `${s > 0 && s < 10 ? s.toFixed(1) : Math.floor(s)} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${Math.floor(s % 60)} s`;
  return `${Math.floor(s / 3600)} h ${Math.floor((s % 3600) / 60)} min`;
}

export const endOf = (run) => (run.finished ? Date.parse(run.finished) : Date.now());
export const took = (run) => run.started && h('span.nowrap', duration(endOf(run) - Date.parse(run.started)));

export function ago(time) {
  if (!time) return '';
  const s = (Date.now() - Date.parse(time)) / 1000;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's']].find(([size]) => s >= size) ?? [];
  return h('time', { datetime: time, title: new Date(time).toLocaleString() }, s < 5 ? 'just now' : `${Math.floor(s / size)} ${unit} ago`);
}

// A negative number stands for a ref that was planned through the API. Only its own record has the ref's name.
export const pullName = (s) => (s.pull > 0 ? `${s.repo}#${s.pull}` : `${s.repo}${s.branch ? ` at ${s.branch}` : ''} (API plan ${-s.pull})`);

export function pullLink(s, text = pullName(s)) {
  if (!s.repo) return '';
  return h('a', { href: `${root}pulls/${[s.host, ...s.repo.split('/'), s.pull].map(encodeURIComponent).join('/')}` }, text);
}

export const runLink = (id, ...text) => (id ? h('a', { href: `${root}runs/${encodeURIComponent(id)}` }, text) : text);

// outLink links only to http and https URLs, because the URL comes from a forge.
export const outLink = (url, text) => /^https?:\/\//i.test(url) && h('a.button', { href: url, rel: 'noreferrer' }, text);

export const projectName = (p) => p.project || (p.workspace && p.workspace !== 'default' ? `${p.dir} (${p.workspace})` : p.dir);
// The API calls the run that finds a job's projects 'resolve'.
export const runName = (run) => (run.kind === 'resolve' ? 'Find projects' : [capital(words(run.kind)), projectName(run)].filter(Boolean).join(' '));

// actions are what a plan can do, in the order in which a reviewer should see them.
export const actions = Object.fromEntries([
  ['delete', 'Destroy', '−', 'destroy'], ['replace', 'Replace', '±', 'destroy'], ['forget', 'Forget', '.', 'forget'], ['update', 'Change', '~', 'change'],
  ['create', 'Add', '+', 'add'], ['import', 'Import', '←', 'import'], ['move', 'Move', '→', 'import'], ['invoke', 'Invoke', '!', 'change'],
  ['read', 'Read', '≤', 'plain'], ['output', 'Outputs', '', 'plain'],
].map(([name, title, sign, look]) => [name, { title, sign, look }]));

const otherCounts = { import: 'import', move: 'move', forget: 'forget', invoke: 'action', outputs: 'output' };

export function changes(s) {
  if (!s) return '';
  if (s.unknown) return muted('changes unknown');
  if (s.no_changes) return muted('no changes');
  const part = (name, sign) => h(`span.${s[name] ? name : 'muted'}`, { title: `${s[name]} to ${name}` }, sign, s[name]);
  const others = Object.entries(otherCounts).filter(([name]) => s[name]).map(([name, noun]) => count(s[name], noun));
  return h('span.changes', part('add', '+'), part('change', '~'), part('destroy', '−'), others.length > 0 && muted(others.join(', ')));
}

// table shows items, which are missing until they have been fetched. columns
// maps each heading to a cell's content; the heading Actions is not shown.
export function table(items, nothing, columns, key = (item) => item.id) {
  if (!items?.length) return empty(items ? nothing : 'Loading…');
  const cells = Object.entries(columns);
  const cell = (item, name, content) => {
    const inner = h('div', content(item));
    // A long word may break anywhere, or it would push the buttons out of view.
    if (name !== 'Actions' && /\S{24}/.test(inner.textContent)) inner.className = 'long';
    return h(name === 'Actions' ? 'td.actions' : 'td', { 'data-label': name }, inner);
  };
  return h('table',
    h('thead', h('tr', cells.map(([name]) => h('th', { scope: 'col' }, name === 'Actions' ? h('span.unseen', name) : name)))),
    h('tbody', items.map((item) => h('tr', { 'data-key': key(item) }, cells.map(([name, content]) => cell(item, name, content))))));
}

// pager links to a list's first and next pages. field is the query parameter that holds its cursor.
export function pager(list, fields, field = 'cursor') {
  const to = (cursor, text) => h('a.button', { 'data-key': text, href: location.pathname + query({ ...fields, [field]: cursor }) }, text);
  return (fields[field] || list?.next) && h('div.pager', fields[field] && to('', 'First page'), list?.next && to(list.next, 'Next page'));
}

// filters is a form whose fields become the page's query.
export function filters(...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    dispatchEvent(new CustomEvent('go', { detail: location.pathname + query(Object.fromEntries(new FormData(event.target))) }));
  };
  return h('form.filters', { role: 'search', onsubmit }, fields, h('button', 'Filter'));
}

export const field = (label, attributes) => h('label', label, h('input', attributes));

export const textFilter = (name, label, value) => h('input', { type: 'search', name, value, placeholder: label, 'aria-label': label });

// choiceFilter's choices map values to their names.
export function choiceFilter(name, choices, chosen) {
  return h('select', { name, 'aria-label': capital(name) }, Object.entries(choices).map(([value, text]) => h('option', { value, selected: value === chosen }, text)));
}
