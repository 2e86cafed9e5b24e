import { query } from '../api.js';
import { ago, card, changes, choiceFilter, filters, heading, pager, pullLink, runBadge, runLink, runName, table, textFilter, took } from '../parts.js';

const states = { '': 'Any state', open: 'Running or queued', succeeded: 'Succeeded', failed: 'Failed', cancelled: 'Cancelled', interrupted: 'Interrupted' };
const kinds = { '': 'Any kind', plan: 'Plan', apply: 'Apply', import: 'Import', state_rm: 'State rm', force_unlock: 'Force unlock', resolve: 'Find projects' };

export const runs = (_, { repo, search = repo, project, state, kind, cursor }) => ({
  title: 'Runs',
  sources: { list: `/v1/runs${query({ search, project, state, kind, cursor, order: 'desc', limit: 50 })}` },
  view: ({ list }) => [
    heading('Runs', 'The last 30 days, newest first',
      filters(textFilter('search', 'Repository, #5 or node', search), textFilter('project', 'Project', project), choiceFilter('state', states, state), choiceFilter('kind', kinds, kind))),
    card('', runTable(list.items, list.next ? 'None of the runs on this page match.' : search || project || state || kind ? 'No run matches.' : 'Nothing has run yet.'),
      pager(list, { search, project, state, kind, cursor })),
  ],
});

export function runTable(items, nothing) {
  return table(items, nothing, {
    Run: (run) => runLink(run.id, runName(run)),
    State: runBadge,
    'Pull request': (run) => pullLink(run),
    Node: (run) => run.node,
    Changes: (run) => changes(run.summary),
    Time: took,
    Created: (run) => ago(run.created),
  });
}
