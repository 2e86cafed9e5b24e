import { action } from '../action.js';
import { changesView } from '../changes.js';
import { h } from '../dom.js';
import { logView } from '../log.js';
import { ago, fact, heading, prose, pullLink, runBadge, runLink, runName, sentence, took } from '../parts.js';

export function run([id]) {
  const changes = h('div');
  let showing;
  return {
    title: `Run ${id}`,
    sources: { run: `/v1/runs/${id}` },
    fixture(signal) {
      showing = signal;
      return h('div', changes, logView(id, signal));
    },
    view({ run }) {
      if (run.has_changes && !run.summary?.no_changes && !changes.firstChild) changes.append(changesView(id, showing));
      return [
        heading([runName(run), ' ', runBadge(run)], [`Run ${id} of `, pullLink(run)], buttons(run)),
        h('section.card', h('dl.facts', facts(run), summary(run)), notes(run)),
      ];
    },
  };
}

const facts = (run) => [
  fact('Node', run.node || 'none yet'), fact('Directory', run.dir), fact('Workspace', run.workspace),
  run.started ? fact('Started', ago(run.started)) : fact('Queued', ago(run.created)),
  fact('Time', took(run)), fact('Attempt', run.attempt > 1 && run.attempt),
];

const done = { import: 'imported', add: 'added', change: 'changed', destroy: 'destroyed', forget: 'forgotten', move: 'moved', invoke: 'invoked' };

function summary({ summary: s, kind }) {
  if (!s) return [];
  const shown = Object.keys(done).filter((name) => s[name] || ['add', 'change', 'destroy'].includes(name));
  const part = (name) => [h(`span.${s[name] ? name : 'muted'}`, `${s[name]} ${kind === 'plan' ? `to ${name}` : done[name]}`), ' '];
  const text = (s.unknown && 'Unknown') || (s.no_changes && 'No changes') || shown.map(part);
  return fact(kind === 'plan' ? 'Plan' : 'Result', h('span.summary', { id: 'summary' }, text));
}

function notes(run) {
  const lines = [
    run.in_doubt && `Node ${run.node} was lost, and this may still be running there. Nothing else is applied to the project until that is known.`,
    run.stopping && 'It has been asked to stop. Terraform first finishes the operations that are under way, and saves its state.',
    run.reason && prose(sentence(run.reason)),
    run.kept_from && ['This plan is kept from ', runLink(run.kept_from, `run ${run.kept_from}`), ', because nothing that it read has changed.'],
    run.note,
  ].filter(Boolean);
  return lines.length > 0 && h('ul.notes', lines.map((line) => h('li', line)));
}

function buttons(run) {
  const call = { subject: runName(run), method: 'POST' };
  if (run.in_doubt) {
    return action('Resolve', { ...call, path: `/v1/runs/${run.id}/resolve`, effect: `Confirm only if you are sure that it no longer runs on ${run.node}. Otherwise two applies may run at once.` });
  }
  return !run.finished && !run.stopping && action('Cancel run', { ...call, path: `/v1/runs/${run.id}/cancel`, effect: 'Terraform is interrupted, and saves its state. What it has changed stays changed.' });
}
