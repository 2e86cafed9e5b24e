import { query } from '../api.js';
import { h } from '../dom.js';
import { card, filters, heading, muted, pager, pullLink, table, textFilter } from '../parts.js';

export const audit = (_, { repo, search = repo, cursor }) => ({
  title: 'Audit',
  sources: { list: `/v1/audit${query({ search, cursor, order: 'desc', limit: 50 })}` },
  view: ({ list }) => [
    heading('Audit', 'Who planned, applied, unlocked or changed what',
      filters(textFilter('search', 'Repository, #5, user or action', search))),
    card('', table(list.items, list.next ? 'None of the entries on this page match.' : search ? 'No entry matches.' : 'Nobody has done anything yet.', {
      When: (entry) => h('time', { datetime: entry.time }, new Date(entry.time).toLocaleString([], { dateStyle: 'medium', timeStyle: 'medium' })),
      User: (entry) => entry.user || muted('Atoll'),
      Action: (entry) => h('code', entry.action),
      Target: (entry) => entry.target,
      'Pull request': (entry) => pullLink(entry),
      Commit: (entry) => entry.commit && h('code', entry.commit.slice(0, 7)),
    }), pager(list, { search, cursor })),
  ],
});
