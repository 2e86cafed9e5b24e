import { action } from '../action.js';
import { query, root } from '../api.js';
import { h } from '../dom.js';
import { ago, badge, below, card, field, filters, heading, muted, pager, table, textFilter } from '../parts.js';

export const states = (_, { prefix, cursor }) => ({
  title: 'States',
  sources: { list: `/v1/states${query({ prefix, cursor })}` },
  view: ({ list }) => [
    heading('States', 'The Terraform states that the cluster keeps', filters(textFilter('prefix', 'Name prefix', prefix)), upload()),
    card('', table(list.items, prefix ? 'No state matches.' : 'The cluster keeps no state yet. It does so for a project without a backend, from its first apply.', {
      State: (state) => [stateLink(state.name), ' ', marks(state)],
      Version: (state) => state.latest?.version,
      Resources: (state) => resources(state.latest),
      Changed: (state) => state.latest && [ago(state.latest.time), below(state.latest.user)],
    }, (state) => state.name), pager(list, { prefix, cursor })),
  ],
});

const encoded = (name) => name.split('/').map(encodeURIComponent).join('/');
export const statePath = (name) => `/v1/states/${encoded(name)}`;
export const statePage = (name) => `${root}states/${encoded(name)}`;
export const stateLink = (name) => h('a.name', { href: statePage(name) }, name);

export const marks = ({ lock, unconfirmed, latest }) => [
  lock && badge('locked'), unconfirmed && badge('unconfirmed'), latest?.action === 'move_out' && badge('moved'), latest?.action === 'delete' && badge('deleted'),
];

export const resources = (version) => version?.size > 0 && (version.encrypted ? muted('encrypted') : version.resources.toLocaleString('en'));

export const forceField = () => h('label.check', h('input', { type: 'checkbox', name: 'force' }), 'Replace the state, even with an older serial or another lineage');

// upload asks for the state's name unless it is given one.
export const upload = (name, latest) => action('Upload', {
  subject: name ?? 'a state', method: 'POST', slow: true, effect: 'The file becomes the latest version, which the next plan uses.',
  fields: () => [!name && nameField('Name', 'name'), field('State file', { type: 'file', name: 'file', required: true }), forceField()],
  withValues: (given) => ({ path: statePath(name ?? given.name) + query({ force: given.force && 'true', if_latest: latest?.version }), body: given.file }),
});

// A browser would resolve the segments . and .. in a URL, and so send the request to another route.
export const nameField = (label, name, value) => field(label, {
  name, value, required: true, autofocus: true, pattern: String.raw`(?!(.*/)?\.\.?(/|$)).+`, title: 'A clean, relative path, such as team/network',
});
