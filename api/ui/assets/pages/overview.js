import { action } from '../action.js';
import { query, root } from '../api.js';
import { h } from '../dom.js';
import { badge, below, capital, card, count, heading, muted, table } from '../parts.js';
import { runTable } from './runs.js';

export const overview = () => ({
  title: 'Overview',
  sources: { status: '/v1/status', open: '/v1/runs?state=open&limit=20', recent: '/v1/runs?state=ended&quiet=true&order=desc&limit=6' },
  view: ({ status, open, recent }) => [
    heading('Overview', `As ${status.node} sees it`),
    tiles(status),
    status.warnings.length > 0 && h('section.card.attention', { 'data-key': 'attention' }, h('h2', 'Needs attention'), h('ul.notes', status.warnings.map(warning))),
    card('Nodes', nodes(status)),
    card('Running and queued', runTable(open?.items, 'Nothing is running.'),
      open?.next && h('div.pager', h('a.button', { href: `${root}runs?state=open` }, 'See all'))),
    card('Recent runs', runTable(recent?.items,
      recent?.next ? 'None of the newest runs has finished.' : 'No run has finished yet. Open a pull request, or comment “atoll plan” on one.')),
  ],
});

// A warning may end in the command that deals with it.
function warning(text) {
  const [, what, command] = /^(.*?)(?:: (atoll [\w .-]+))?$/s.exec(text);
  return h('li', capital(what), command && [': ', h('code', command)]);
}

function tiles(s) {
  const alive = s.nodes.filter((node) => node.alive);
  const sum = (nodes, field) => nodes.reduce((total, node) => total + node[field], 0);
  const voters = s.nodes.filter((node) => node.voter);
  const tile = (label, value, detail, look = 'plain') => h(`div.tile.${look}`, h('dt', label), h('dd.value', value), h('dd.muted', detail));
  return h('dl.tiles',
    tile('Leader', s.leader || 'None', `${alive.length} of ${count(s.nodes.length, 'node')} up`, s.leader ? 'plain' : 'bad'),
    tile('Failure tolerance', s.tolerance < 0 ? 'No quorum' : s.tolerance, `${voters.filter((node) => node.alive).length} of ${count(voters.length, 'voter')} up`,
      s.tolerance < 0 ? 'bad' : s.tolerance === 0 && voters.length > 1 ? 'warn' : 'plain'),
    tile('Active runs', sum(alive, 'running'), `${count(sum(alive.filter((node) => stateOf(node) === 'up'), 'slots'), 'slot')} in service`),
    tile('Queue', h('a', { href: `${root}queue` }, s.queue_depth), [`${s.outbox_depth} in the outbox`, s.spooled > 0 && `, ${s.spooled} spooled`]));
}

const stateOf = (node) => (!node.alive ? 'down' : node.draining ? 'draining' : node.cordoned ? 'cordoned' : node.unfit ? 'unfit' : 'up');
const stateBadge = (state) => badge(state, state === 'unfit' ? 'unschedulable' : state);

function nodes(s) {
  return table(s.nodes, 'No node has joined yet.', {
    Node: (node) => [h('strong', node.name), ' ', muted(node.zone)],
    Role: (node) => (node.name === s.leader ? badge('leader') : node.voter ? 'voter' : 'non-voter'),
    State: (node) => [stateBadge(stateOf(node)), node.applying && badge('applying'), below(node.cordon_reason || node.unfit)],
    Runs: (node) => [h('meter', { max: node.slots || 1, value: node.running, 'aria-hidden': 'true' }), `${node.running} of ${node.slots}`],
    Address: (node) => node.addr && muted(node.addr),
    Version: (node) => h('span.muted.clip', { title: node.version }, node.version),
    Actions: cordon,
  });
}

function cordon(node) {
  const call = { subject: node.name, path: `/v1/nodes/${encodeURIComponent(node.name)}/cordon`, harmless: true };
  if (node.cordon_since) {
    return action('Uncordon', { ...call, method: 'DELETE', path: call.path + query({ since: node.cordon_since }), effect: 'It takes runs again, unless a maintenance slot holds it.' });
  }
  return action('Cordon', { ...call, method: 'POST', body: { if_unset: true }, effect: 'It takes no new runs. Its current runs continue.' });
}
