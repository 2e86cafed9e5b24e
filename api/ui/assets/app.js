// The layout that all pages share, and the routing from a URL to a page.
//
// A page is a function from its path's parts and its query to an object with:
//   title
//   sources  the names and API paths to poll; nothing is shown until the first has loaded
//   view     a function from the latest data, including status, to elements
//   fixture  optional: a function from an AbortSignal to an element that updates itself
import { unfinishedAction } from './action.js';
import { get, request, root, prefix, session, sleep } from './api.js';
import { h, patch } from './dom.js';
import { watch } from './live.js';
import { empty, heading, sentence } from './parts.js';
import { audit } from './pages/audit.js';
import { locks } from './pages/locks.js';
import { login } from './pages/login.js';
import { maintenance } from './pages/maintenance.js';
import { overview } from './pages/overview.js';
import { plan } from './pages/plan.js';
import { project } from './pages/project.js';
import { projects } from './pages/projects.js';
import { pull } from './pages/pull.js';
import { pulls } from './pages/pulls.js';
import { queue } from './pages/queue.js';
import { run } from './pages/run.js';
import { runs } from './pages/runs.js';
import { state } from './pages/state.js';
import { states } from './pages/states.js';

const routes = [
  [/^$/, overview],
  [/^pulls$/, pulls],
  [/^pulls\/([^/]+)\/(.+)\/(-?\d+)$/, pull],
  [/^projects$/, projects],
  [/^projects\/([\w-]+)$/, project],
  [/^plans\/(\d+)$/, plan],
  [/^runs$/, runs],
  [/^runs\/(\d+)$/, run],
  [/^locks$/, locks],
  [/^states$/, states],
  [/^states\/(.+)$/, state],
  [/^queue$/, queue],
  [/^maintenance$/, maintenance],
  [/^audit$/, audit],
];

const tabs = { '': 'Overview', pulls: 'Pull requests', projects: 'Projects', runs: 'Runs', locks: 'Locks', states: 'States', queue: 'Queue', maintenance: 'Maintenance', audit: 'Audit' };

const [top, notice, content, fixture] = ['top', 'notice', 'page', 'fixture'].map((id) => document.getElementById(id));
const main = document.querySelector('main');
let showing = new AbortController();

const missing = (text) => [heading('Not found'), h('section.card', empty(text))];

function pageAt(path) {
  for (const [pattern, page] of routes) {
    const match = pattern.exec(path);
    if (match) return page(match.slice(1).map(decodeURIComponent), Object.fromEntries(new URLSearchParams(location.search)));
  }
  return { title: 'Not found', sources: {}, view: () => missing('There is no such page.') };
}

function header(path) {
  const tab = ([to, name]) => h('a', { href: root + to, 'aria-current': path.split('/')[0] === to && 'page' }, name);
  return h('div.bar',
    h('button.skip', { onclick: () => main.focus() }, 'Skip to content'),
    h('a.brand', { href: root }, h('img', { src: `${root}assets/atoll.svg`, alt: '' }), 'Atoll'),
    h('nav', { 'aria-label': 'Pages' }, Object.entries(tabs).map(tab)),
    h('div.who', h('span', session.name.replace(/^web:/, ''), session.role !== 'admin' && ' (read-only)'), h('button', { id: 'logout', onclick: logout }, 'Log out')));
}

async function logout() {
  try {
    await request('DELETE', '/login');
    endSession('');
  } catch (error) {
    patch(notice, `Logging out did not finish: ${error.message}.`);
  }
}

function endSession(why) {
  if (!session.role) return;
  session.role = '';
  show(why);
}

function connectionNotice(status, errors) {
  const stale = 'What you see may be out of date, and will catch up by itself.';
  if (errors.status) return `This node does not answer. ${stale}`;
  if (status && !status.leader) return `The cluster has no leader at the moment. Runs carry on. ${stale}`;
  const error = Object.values(errors).find((e) => e.transient);
  return error && `${sentence(error.message)} ${stale}`;
}

// why is shown above the login form.
function show(why) {
  document.querySelector('dialog')?.close();
  showing.abort();
  showing = new AbortController();
  for (const part of [notice, content, fixture]) part.replaceChildren();
  if (!session.role) {
    document.title = 'Log in · Atoll';
    top.replaceChildren();
    content.append(login(show, why));
    content.querySelector('a, input').focus();
    return;
  }
  const path = location.pathname.slice(root.length).replace(/\/$/, '');
  const page = pageAt(path);
  const [needed] = Object.keys(page.sources);
  document.title = `${page.title} · Atoll`;
  patch(top, header(path));
  if (page.fixture) fixture.append(page.fixture(showing.signal));
  watch({ status: '/v1/status', ...page.sources }, showing.signal, (data, errors) => {
    patch(notice, connectionNotice(data.status, errors));
    fixture.hidden = errors[needed]?.transient === false;
    if (fixture.hidden) patch(content, missing(sentence(errors[needed].message)));
    else patch(content, !needed || data[needed] ? page.view(data) : [heading(page.title), h('section.card', empty('Loading…'))]);
  });
}

function go(url) {
  history.pushState(null, '', url);
  show();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
}

addEventListener('click', (event) => {
  const link = event.target.closest('a[href]');
  if (!link?.href.startsWith(location.origin + root) || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
});
addEventListener('keydown', (event) => {
  const search = document.querySelector('input[type=search]');
  if (event.key !== '/' || !search || event.target.matches('input') || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});
addEventListener('go', (event) => go(event.detail));
addEventListener('popstate', () => show());
addEventListener('session-ended', (event) => endSession(`Your session has ended. Log in again. ${unfinishedAction(event.detail)}`));

// A node also answers without the prefix, but the cookie is only for paths below it.
if (!location.pathname.startsWith(root)) history.replaceState(null, '', prefix + location.pathname + location.search);

for (;;) {
  try {
    Object.assign(session, await get('/login'));
    break;
  } catch (error) {
    patch(notice, `${sentence(error.message)} Trying again…`);
    await sleep(1000);
  }
}
show();
