import { action } from '../action.js';
import { query } from '../api.js';
import { h } from '../dom.js';
import { ago, badge, below, card, field, filters, heading, muted, pager, projectName, pullLink, pullName, table, textFilter } from '../parts.js';

export const locks = (_, { repo, search = repo, cursor, leases: leaseCursor }) => ({
  title: 'Locks',
  sources: { list: `/v1/locks${query({ search, cursor })}`, applyLock: '/v1/apply-lock', leases: `/v1/leases${query({ cursor: leaseCursor })}` },
  view: ({ list, applyLock, leases }) => [
    heading('Locks', 'A pull request holds a project from its plan until it is closed', filters(textFilter('search', 'Repository, #5 or project', search))),
    card('Projects', table(list.items, list.next ? 'None of the locks on this page match.' : search ? 'No lock matches.' : 'No project is locked.', {
      Project: (lock) => [h('strong', projectName(lock)), below(lock.project && `${lock.dir} (${lock.workspace})`)],
      'Held by': (lock) => [pullLink(lock), ' ', lock.applied && badge('applied')],
      Since: (lock) => ago(lock.since),
      Waiters: waiters,
      Actions: release,
    }), pager(list, { search, cursor })),
    applyLock && card('Global apply lock', globalLock(applyLock)),
    leases?.items.length > 0 && card('Leases', table(leases.items, '', {
      Lease: (lease) => h('strong', lease.name),
      'Held by': (lease) => lease.holder,
      Since: (lease) => ago(lease.since),
      Waiters: (lease) => lease.waiters?.join(', ') ?? muted('none'),
    }, (lease) => lease.name), pager(leases, { search, leases: leaseCursor }, 'leases')),
  ],
});

function waiters(lock) {
  if (!lock.waiters.length) return muted('none');
  return lock.waiters.map((pull, i) => [i > 0 && ', then ', pullLink({ ...lock, pull }, `#${pull}`)]);
}

const release = (lock) => action('Release', {
  subject: projectName(lock), method: 'DELETE', path: `/v1/locks/${lock.id}`,
  effect: [
    `${pullName(lock)} loses the lock and its plan, and is told so.`,
    lock.applied && ' It has applied changes that are not merged, which the next holder’s plan may undo.',
    lock.waiters.length > 0 && ' The first waiter gets the lock.',
  ],
});

function globalLock(lock) {
  const call = { subject: 'every repository', path: '/v1/apply-lock' };
  if (!lock.locked) {
    return h('div.row', muted('It is not set, so applies may start.'),
      action('Stop applies', {
        ...call, method: 'POST', effect: 'No apply, import or state rm starts until the lock is cleared. Those that are running continue.',
        fields: () => field('Reason, which is shown to whoever is refused', { name: 'reason', maxlength: 1024, autofocus: true }),
        withValues: ({ reason }) => ({ body: { reason: reason.trim(), if_unset: true } }),
      }));
  }
  return h('div.row', h('span', badge('halted', 'set'), ` by ${lock.user}, `, ago(lock.since), lock.reason && `: ${lock.reason}`),
    action('Allow applies', {
      ...call, method: 'DELETE', path: call.path + query({ since: lock.since }), harmless: true,
      effect: `Applies may start again. ${lock.user} has stopped them${lock.reason ? `: ${lock.reason}` : '.'}`,
    }));
}
