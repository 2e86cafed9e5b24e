import { action } from '../action.js';
import { prefix, query, session } from '../api.js';
import { h } from '../dom.js';
import { ago, below, card, empty, heading, pullLink, runLink, table } from '../parts.js';
import { compareForm, showDiff } from './statediff.js';
import { marks, nameField, resources, stateLink, statePage, statePath, upload } from './states.js';

export const state = ([name]) => ({
  title: name,
  sources: { list: `/v1/states${query({ prefix: name, limit: 1 })}`, versions: `/v1/state-versions${query({ state: name, order: 'desc', limit: 100 })}` },
  view: ({ list: { items: [state] }, versions }) => {
    if (state?.name !== name) return [heading('Not found'), card('', empty(`There is no state ${name}.`))];
    return [
      heading([name, ' ', marks(state)], state.latest?.lineage && `Lineage ${state.latest.lineage}`, buttons(state)),
      state.unconfirmed && attention('Unconfirmed', unconfirmed(state)),
      state.lock && attention('Locked', lock(state)),
      card('Versions', compareForm(name, versions?.items), versionTable(state, state.latest ? versions?.items : [])),
    ];
  },
});

const attention = (title, content) => h('section.card.attention', { 'data-key': title }, h('h2', title), h('div.row', content));
const stateAction = (name, verb, body) => ({ subject: name, method: 'POST', path: `/v1/state-actions/${verb}`, body: { state: name, ...body } });

const download = (name, { version, size }) => session.role === 'admin' && size > 0 &&
  h('a.button', { href: prefix + statePath(name) + query({ version }), download: `version-${version}.tfstate` }, 'Download');

const buttons = ({ name, latest }) => [
  latest && download(name, latest),
  upload(name, latest),
  latest?.size > 0 && action('Move', {
    ...stateAction(name, 'move'), effect: 'The state gets another name. This name keeps the history, and can no longer be planned or written.',
    fields: () => nameField('New name', 'to', name),
    withValues: ({ to }) => ({ body: { state: name, to, if_latest: latest.version }, nextPage: statePage(to) }),
  }),
  latest && latest.action !== 'delete' && action('Delete', {
    subject: name, method: 'DELETE', path: statePath(name) + query({ if_latest: latest.version }),
    effect: 'The next plan starts from an empty state, and offers to create everything. The versions stay for 90 days.',
  }),
];

const unconfirmed = ({ name, latest }) => [
  h('span', 'It is from before a restore or a recovery, and may be out of date. Nothing is applied or written on it until it is confirmed or replaced.'),
  action('Confirm', { ...stateAction(name, 'confirm', { if_latest: latest?.version }), effect: 'Confirm only if nothing was applied after this version. Otherwise Terraform does not know of what was created since.' }),
];

function lock({ name, lock }) {
  if (lock.run) return h('span', runLink(lock.run, `Run ${lock.run}`), ' holds the lock until it has ended, or has been resolved.');
  const holder = lock.who ? `${lock.who} with ${lock.user}` : lock.user;
  return [
    h('div.name', `${holder} took the lock `, ago(lock.created), '.', below([lock.operation, lock.id].filter(Boolean).join(', '))),
    action('Unlock', { ...stateAction(name, 'unlock', { id: lock.id }), effect: `If the Terraform of ${holder} is still running, it can no longer save its state.` }),
  ];
}

const actions = { write: 'Written', seed: 'Seeded from git', replace: 'Replaced', roll_back: 'Rolled back', move_in: 'Moved from ', move_out: 'Moved to ', delete: 'Deleted' };

const versionTable = ({ name, latest }, versions) => table(versions, 'Nothing has been written yet.', {
  Version: (v) => [h('strong', v.version), below(v.size > 0 && `serial ${v.serial}`)],
  Change: (v) => [actions[v.action] ?? v.action, v.other && stateLink(v.other)],
  Resources: resources,
  Who: (v) => v.user,
  When: (v) => ago(v.time),
  Run: (v) => v.run && [runLink(v.run, `Run ${v.run}`), below(v.pull && pullLink(v.pull))],
  Commit: (v) => v.commit && h('code', v.commit.slice(0, 7)),
  Actions: (v) => session.role === 'admin' && [
    v.size > 0 && v.version < latest.version && action('Roll back', {
      ...stateAction(name, 'roll-back', { version: v.version, if_latest: latest.version }), subject: `to version ${v.version}`,
      effect: 'Its content becomes the latest version. Terraform will not know of what has been created since.',
    }),
    h('button', { 'data-key': 'changes', 'aria-label': `Changes: version ${v.version}`, onclick: () => showDiff(name, { to: v.version }) }, 'Changes'),
    download(name, v),
  ],
}, (v) => v.version);
