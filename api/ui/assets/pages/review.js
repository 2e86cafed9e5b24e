// A pull request's projects, layer by layer, each with how its plan differs from the one before.
import { get } from '../api.js';
import { h } from '../dom.js';
import { refresh } from '../live.js';
import { actions, ago, badge, below, changes, count, empty, muted, projectName, runLink, sentence, table } from '../parts.js';

// reviewCard returns a function from the answer of /v1/review to the card.
export function reviewCard() {
  const differencesOf = comparisons();
  const columns = {
    Project: ({ workspace, depends_on }) => [runLink(workspace.run, projectName(workspace)), below(depends_on && `after ${depends_on.map(projectName).join(', ')}`)],
    State: ({ workspace }) => [badge(workspace.state), workspace.doubtful && badge('doubtful', 'may have been applied')],
    Changes: ({ workspace, plan }) => plan && [runLink(plan.id, changes(plan.summary)), below(!isCurrent(workspace) && 'in an earlier plan')],
    'Since the plan before': (p) => since(p, differencesOf),
    Updated: ({ workspace }) => [ago(workspace.updated), below(h('code', workspace.commit.slice(0, 7)), workspace.node && ` on ${workspace.node}`)],
  };
  return (projects) => {
    const layers = Map.groupBy(projects ?? [], (p) => p.layer);
    return h('section.card.review', { 'data-key': 'review' }, h('h2', 'Projects'),
      !layers.size && empty(projects ? 'It has no plan and no lock.' : 'Loading…'),
      [...layers].map(([n, projects]) => [
        layers.size > 1 && h('h3.layer', `Layer ${n} `, muted(n === 1 ? 'is applied first' : `is applied after layer ${n - 1}`)),
        table(projects, '', columns, (p) => p.workspace.id),
      ]));
  };
}

const isCurrent = (workspace) => ['planned', 'applying', 'applied', 'apply_failed', 'interrupted'].includes(workspace.state);

function since({ plan, before, before_applied: applied, comparison }, differencesOf) {
  if (!before) return plan && muted('No earlier plan');
  const earlier = runLink(before.id, `run ${before.id}`);
  if (applied) return muted('Follows the apply of ', earlier);
  if (comparison === 'same') return muted('The same changes as ', earlier);
  if (!comparison) return muted('Cannot be compared with ', earlier);
  const { total, items = [], error } = differencesOf(plan, before) ?? {};
  const more = total - items.length;
  return [
    total ? `${count(total, 'difference')} from ` : 'Differs from ', earlier, below(error && sentence(error)),
    h('ul.differences', items.map((d) => h('li', h('code', d.address), ' ', difference(d))), items.length > 0 && more > 0 && h('li', muted(`and ${more.toLocaleString('en')} more`))),
  ];
}

function difference({ was, is }) {
  const name = (action) => actions[action].title.toLowerCase();
  if (!is) return muted(`no longer to ${name(was)}`);
  if (was === is) return muted('has other values');
  return h(`span.${actions[is].look}`, `now to ${name(is)}`, was && `, not to ${name(was)}`);
}

// comparisons returns a function that gives two plans' differences, once they have been fetched.
// They never change, so each pair is fetched once, and only one at a time.
function comparisons() {
  const known = new Map();
  let last = Promise.resolve();
  return (plan, before) => {
    const path = `/v1/runs/${plan.id}/differences?from=${before.id}`;
    if (!known.has(path)) {
      known.set(path, null);
      const mine = last.then(async () => {
        try {
          known.set(path, await get(path));
          if (last === mine) refresh();
        } catch (error) {
          if (error.transient) known.delete(path);
          else known.set(path, { error: error.message });
        }
      });
      last = mine;
    }
    return known.get(path);
  };
}
