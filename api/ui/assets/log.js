// The view of a log. Lines are kept as data, and a block of them is turned into
// elements only when it comes near the screen, so that large logs stay fast.
import { parse, plain } from './ansi.js';
import { prefix } from './api.js';
import { h, patch } from './dom.js';
import { follow } from './follow.js';
import { badge, count, muted, sentence } from './parts.js';

const blockLines = 200;
// A longer line is broken, since a browser is slow to lay out a huge one.
const longestLine = 4000;

// phases has the look of each state that follow reports, and what it means if that is not obvious.
const phases = {
  connecting: ['plain'], waiting: ['plain'], live: ['running'], reconnecting: ['waiting'], complete: ['plain'], failed: ['failed'],
  stalled: ['waiting', 'The run’s node does not answer, so its latest output is missing.'],
  paused: ['waiting', 'Only the first 32 MiB are shown live. The rest follows when the run has ended.'],
  incomplete: ['waiting', 'The end of this log is missing, because the run ended before its node had stored it.'],
};

export function logView(id, signal) {
  const view = new LogView(id, signal);
  follow(id, signal, view);
  return view.element;
}

class LogView {
  // lines are { raw, style, text }, where style is that at the line's start.
  // The last has no line break yet, and is often empty.
  lines = [{ raw: '', style: plain, text: '' }];
  // near holds the numbers of the blocks that are drawn.
  near = new Set();
  pattern = null;
  // hits are the numbers of the lines that match, and current is an index into them.
  hits = [];
  current = -1;
  phase = 'connecting';
  restarted = false;

  constructor(id, signal) {
    const search = h('input', {
      type: 'search', placeholder: 'Search the log', 'aria-label': 'Search the log',
      oninput: () => this.search(search.value),
      onkeydown: (event) => {
        if (event.key === 'Enter') this.step(event.shiftKey ? -1 : 1);
      },
    });
    this.status = h('span.log-status');
    this.remark = h('p.remark', { role: 'status', hidden: true });
    this.matchCount = h('span.muted.nowrap', { id: 'matches', role: 'status' });
    this.following = h('input', { type: 'checkbox', checked: true, onchange: () => this.scrollToEnd() });
    this.pane = h('div.log', { tabindex: 0, role: 'region', 'aria-label': 'Log' });
    this.element = h('section.card', { id: 'log' },
      h('div.log-tools', this.status,
        h('span.log-search', search, this.matchCount,
          h('button', { 'aria-label': 'Previous match', onclick: () => this.step(-1) }, '↑'),
          h('button', { 'aria-label': 'Next match', onclick: () => this.step(1) }, '↓')),
        h('label', this.following, 'Follow'),
        h('a.button', { href: `${prefix}/v1/runs/${id}/log`, download: `run-${id}.log` }, 'Download')),
      this.remark, this.pane);

    this.observer = new IntersectionObserver((entries) => entries.forEach((entry) => this.onIntersection(entry)), { root: this.pane, rootMargin: '1000px' });
    signal.addEventListener('abort', () => this.observer.disconnect());
    let top = 0;
    this.pane.addEventListener('scroll', () => {
      const { scrollTop, scrollHeight, clientHeight } = this.pane;
      const atEnd = scrollHeight - scrollTop - clientHeight < 4;
      if (scrollTop < top && !atEnd) this.following.checked = false;
      else if (scrollTop > top && atEnd && !this.pattern) this.following.checked = true;
      top = scrollTop;
    });
    this.drawStatus();
  }

  get length() {
    return this.lines.length - (this.lines.at(-1).text ? 0 : 1);
  }

  state(phase, message) {
    const remark = message ? sentence(message) : phases[phase][1];
    patch(this.remark, remark);
    [this.phase, this.remark.hidden] = [phase, !remark];
    this.drawStatus();
  }

  restart() {
    this.observer.disconnect();
    this.pane.replaceChildren();
    this.near.clear();
    Object.assign(this, { lines: [{ raw: '', style: plain, text: '' }], hits: [], current: -1, restarted: true });
    this.drawStatus();
  }

  write(text) {
    const open = this.lines.pop();
    const first = this.lines.length;
    let style = open.style;
    for (const whole of (open.raw + text).split('\n')) {
      for (let at = 0; at === 0 || at < whole.length; at += longestLine) {
        const raw = whole.slice(at, at + longestLine);
        const parsed = parse(raw, style);
        this.lines.push({ raw, style, text: parsed.text });
        style = parsed.style;
      }
    }
    this.match(first);
    for (let n = Math.floor(first / blockLines); n * blockLines < this.length; n++) {
      if (!this.pane.children[n]) this.observer.observe(this.pane.appendChild(h('div.block', { 'data-block': n })));
      if (this.near.has(n)) this.draw(n, first);
      else this.pane.children[n].style.height = `${Math.min(this.length - n * blockLines, blockLines)}lh`;
    }
    this.drawStatus();
    // Once a frame, since it makes the browser lay the page out.
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.scrollToEnd();
    });
  }

  scrollToEnd() {
    if (!this.following.checked || !this.length) return;
    const last = Math.floor((this.length - 1) / blockLines);
    if (!this.near.has(last)) this.draw(last);
    this.pane.scrollTop = this.pane.scrollHeight;
  }

  onIntersection({ target, isIntersecting }) {
    const n = Number(target.dataset.block);
    if (!target.isConnected || isIntersecting === this.near.has(n)) return;
    if (isIntersecting) {
      this.draw(n);
      this.scrollToEnd();
    } else if (!getSelection().containsNode(target, true)) {
      target.style.height = `${target.offsetHeight}px`;
      target.replaceChildren();
      this.near.delete(n);
    }
  }

  // draw makes the elements of a block, from a line on.
  draw(n, from = 0) {
    const block = this.pane.children[n];
    const start = n * blockLines;
    from = Math.max(from, start);
    while (block.children.length > from - start) block.lastChild.remove();
    for (let i = from; i < Math.min(start + blockLines, this.length); i++) block.append(this.line(i));
    block.style.height = '';
    this.near.add(n);
  }

  line(i) {
    const { raw, style, text } = this.lines[i];
    const marks = this.pattern ? [...text.matchAll(this.pattern)].map((m) => [m.index, m.index + m[0].length]) : [];
    const line = h(i === this.hits[this.current] ? 'div.line.current' : 'div.line', { 'data-number': i + 1 });
    let start = 0;
    for (const [piece, look] of parse(raw, style).pieces) {
      const end = start + piece.length;
      const el = line.appendChild(h('span'));
      Object.assign(el.style, look);
      for (const [from, to] of marks.filter(([from, to]) => from < end && to > start)) {
        el.append(text.slice(start, Math.max(from, start)), h('mark', text.slice(Math.max(from, start), Math.min(to, end))));
        start = Math.min(to, end);
      }
      el.append(text.slice(start, end));
      start = end;
    }
    return line;
  }

  match(from) {
    while (this.hits.at(-1) >= from) this.hits.pop();
    for (let i = from; this.pattern && i < this.lines.length; i++) {
      if (this.lines[i].text.search(this.pattern) >= 0) this.hits.push(i);
    }
  }

  search(text) {
    this.pattern = text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'gi') : null;
    [this.hits, this.current] = [[], -1];
    this.match(0);
    this.step(1);
  }

  step(by) {
    if (this.hits.length) this.current = (this.current + by + this.hits.length) % this.hits.length;
    const hit = this.hits[this.current];
    if (hit !== undefined) this.near.add(Math.floor(hit / blockLines));
    this.near.forEach((n) => this.draw(n));
    this.drawStatus();
    if (hit === undefined) return;
    this.following.checked = false;
    this.pane.scrollTop = this.pane.querySelector('.current').offsetTop - this.pane.clientHeight / 2;
  }

  drawStatus() {
    const [look] = phases[this.phase];
    patch(this.status, h('h2', 'Log'), badge(look, this.phase), muted(count(this.length, 'line'), this.restarted && ', since the run started again'));
    patch(this.matchCount, this.pattern && (this.hits.length ? `${this.current + 1} of ${this.hits.length}` : 'no match'));
    this.pane.dataset.empty = { complete: 'This run printed nothing.', incomplete: 'None of the output was stored.' }[this.phase] ?? 'Waiting for output…';
  }
}
