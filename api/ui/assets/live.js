// Keeps a page's data fresh.
import { get } from './api.js';

const interval = 2000;
// After one response arrives, wait this long for the others, so that the page is drawn once.
const renderDelay = 250;

// refresh has the page fetch its data now.
export const refresh = () => dispatchEvent(new Event('refresh'));

// watch fetches each source until signal ends, and calls render with the last
// good answers and the current errors. Sources do not wait for one another,
// since status still answers while the others wait for a leader.
export function watch(sources, signal, render) {
  const data = {};
  const errors = {};
  const asking = new Set();
  let timer;
  const draw = () => signal.aborted || render(data, errors);

  async function ask(name) {
    asking.add(name);
    try {
      data[name] = await get(sources[name], signal);
      delete errors[name];
    } catch (error) {
      errors[name] = error;
    }
    asking.delete(name);
    clearTimeout(timer);
    timer = setTimeout(draw, asking.size ? renderDelay : 0);
  }

  const askAll = () => Object.keys(sources).filter((name) => !asking.has(name)).forEach(ask);
  const askIfVisible = () => document.hidden || askAll();
  const ticker = setInterval(askIfVisible, interval);
  signal.addEventListener('abort', () => clearInterval(ticker));
  addEventListener('refresh', askAll, { signal });
  document.addEventListener('visibilitychange', askIfVisible, { signal });
  askAll();
}
