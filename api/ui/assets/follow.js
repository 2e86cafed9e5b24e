// Follows a run's log, by the protocol of FollowLog in api/client.
import { request, sleep } from './api.js';

// A stream that sends nothing for this long is reopened, because its node may be dead.
const idleTimeout = 30000;

// follow calls sink.write with text, sink.restart when another attempt's log
// begins, and sink.state with 'live', 'reconnecting', 'complete' or an error message.
export async function follow(id, signal, sink) {
  let offset = 0;
  let attempt = null;
  let decoder = new TextDecoder();

  async function round(signal, resetTimer) {
    const response = await request('GET', `/v1/runs/${id}/log?follow=true&offset=${offset}`, { signal });
    if (offset > 0 && response.headers.get('Atoll-Log-Attempt') !== attempt) {
      [offset, decoder] = [0, new TextDecoder()];
      sink.restart();
      return false;
    }
    attempt = response.headers.get('Atoll-Log-Attempt');
    const complete = response.headers.get('Atoll-Log-Complete') === 'true';
    if (!complete) sink.state('live');
    const reader = response.body.getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      resetTimer();
      offset += chunk.value.length;
      sink.write(decoder.decode(chunk.value, { stream: true }));
    }
    return complete;
  }

  while (!signal.aborted) {
    const stream = new AbortController();
    let timer;
    const resetTimer = () => {
      clearTimeout(timer);
      timer = setTimeout(() => stream.abort(), idleTimeout);
    };
    let pause = 100;
    try {
      resetTimer();
      if (await round(AbortSignal.any([signal, stream.signal]), resetTimer)) return sink.state('complete');
    } catch (error) {
      if (error.transient === false) return sink.state(error.message);
      if (!stream.signal.aborted) {
        sink.state('reconnecting');
        pause = 1000;
      }
    } finally {
      clearTimeout(timer);
      stream.abort();
    }
    await sleep(pause);
  }
}
