// Follows a run's log by asking for what is new. A stream would keep one of the six
// connections that a browser allows all its tabs together.
import { request, sleep } from './api.js';

const interval = 1000;
// While output is arriving, ask again sooner.
const busyInterval = 250;
// An answer that sends nothing for this long is given up, because its node may be dead.
const idleTimeout = 10000;

// follow calls sink.write with text, sink.restart when another attempt's log begins, and sink.state
// with the header Atoll-Log-State, or else with 'stalled', 'reconnecting' or 'failed' and a message.
export async function follow(id, signal, sink) {
  let offset = 0;
  let attempt = null;
  let decoder = new TextDecoder();

  async function round(signal, resetTimer) {
    const response = await request('GET', `/v1/runs/${id}/log?offset=${offset}`, { signal });
    if (offset > 0 && response.headers.get('Atoll-Log-Attempt') !== attempt) {
      [offset, decoder] = [0, new TextDecoder()];
      sink.restart();
      return false;
    }
    attempt = response.headers.get('Atoll-Log-Attempt');
    const reader = response.body.getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      resetTimer();
      offset += chunk.value.length;
      sink.write(decoder.decode(chunk.value, { stream: true }));
    }
    const ended = response.headers.get('Atoll-Log-Complete') === 'true';
    // During an upgrade, the node that answers may be too old to name the state.
    sink.state(response.headers.get('Atoll-Log-State') ?? (ended ? 'complete' : 'live'));
    return ended;
  }

  while (!signal.aborted) {
    const answer = new AbortController();
    const before = offset;
    let timer;
    const resetTimer = () => {
      clearTimeout(timer);
      timer = setTimeout(() => answer.abort(), idleTimeout);
    };
    try {
      resetTimer();
      if (!document.hidden && await round(AbortSignal.any([signal, answer.signal]), resetTimer)) return;
    } catch (error) {
      if (error.transient === false) return sink.state('failed', error.message);
      if (error.status === 503) sink.state('stalled', error.message);
      else sink.state('reconnecting');
    } finally {
      clearTimeout(timer);
      answer.abort();
    }
    await sleep(offset === before ? interval : busyInterval);
  }
}
