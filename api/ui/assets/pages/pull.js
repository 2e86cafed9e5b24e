import { query } from '../api.js';
import { h } from '../dom.js';
import {
  ago, badge, capital, card, changes, empty, endOf, heading, muted, outLink, pager, prose, pullName, runBadge, runLink, runName, runState, sentence, tone, took, words,
} from '../parts.js';
import { reviewCard } from './review.js';

export function pull([host, repo, number], { cursor }) {
  const scope = { host, repo, pull: number };
  const projects = reviewCard();
  return {
    title: pullName(scope),
    sources: {
      pulls: `/v1/pulls${query(scope)}`,
      why: `/v1/why${query(scope)}`,
      review: `/v1/review${query(scope)}`,
      jobs: `/v1/jobs${query({ ...scope, order: 'desc', limit: 200 })}`,
      runs: `/v1/runs${query({ ...scope, cursor, order: 'desc', limit: 200 })}`,
    },
    view: ({ pulls, why, review, jobs, runs }) => [
      about(pulls.items[0], scope),
      pulls.items[0]?.error && h('section.card.attention', { 'data-key': 'error' }, h('h2', 'It cannot be planned'), h('ul.notes', h('li', pulls.items[0].error))),
      why && card('What it is waiting for', h('ul.notes', why.reasons.map((reason) => h('li', prose(reason))))),
      projects(review?.projects),
      card('Timeline', timeline(runs?.items, jobs?.items ?? []), pager(runs, { cursor })),
    ],
  };
}

// p may be missing, because runs are kept longer than their pull request's record.
function about(p, scope) {
  if (!p) return heading(pullName(scope));
  return heading([p.title || pullName(p), ' ', badge(p.state)],
    p.pull > 0 ? [`${pullName(p)} by ${p.author} · `, h('code', p.branch), ' into ', h('code', p.base)] : `Asked for by ${p.author}, with no pull request`,
    outLink(p.url, 'Open on the forge'));
}

// Each job has its own time scale, because jobs may be days apart.
function timeline(runs, jobs) {
  if (!runs?.length) return empty(runs ? 'Nothing has run for it.' : 'Loading…');
  return [...Map.groupBy(runs, (run) => run.job)].map(([id, runs]) => {
    const job = jobs.find((job) => job.id === id);
    const start = Math.min(...runs.map((run) => Date.parse(run.created)));
    const length = Math.max(...runs.map(endOf), start + 1) - start;
    const share = (ms) => `${Math.max((100 * ms) / length, 0).toFixed(2)}%`;
    const bar = (run) => {
      const began = Date.parse(run.started ?? run.created);
      return h(`span.${tone(runState(run))}`, { style: `left: ${share(began - start)}; width: ${share(endOf(run) - began)}` });
    };
    const row = (run) => h('div.step', { 'data-key': run.id },
      h('span', runLink(run.id, runName(run)), ' ', changes(run.summary)), h('span.track', bar(run)), muted(took(run)), h('span', runBadge(run)));
    const lanes = Map.groupBy(runs.toReversed(), (run) => run.node || 'no node');
    return h('div.job', { 'data-key': id },
      h('h3', job ? jobTitle(job) : `Job ${id}`), job?.reason && h('p.muted', prose(sentence(job.reason))),
      [...lanes].map(([node, runs]) => h('div.lane', { 'data-key': node }, h('span.node', node), h('div', runs.map(row)))));
  });
}

const jobTitle = (job) => [
  capital(words(job.command)), ' ', muted(job.user && `by ${job.user} · `, h('code', job.commit.slice(0, 7)), ' · ', ago(job.created)), ' ',
  job.cause && badge(job.state),
];
