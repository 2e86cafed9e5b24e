// Calls to whichever node served the page.

// prefix is the path of --atoll-url, and root is the path of the pages.
export const prefix = new URL('../..', import.meta.url).pathname.slice(0, -1);
export const root = `${prefix}/ui/`;

// session is the answer of GET /login.
export const session = { name: '', role: '', password: false, oidc: '' };

// RequestError is a response other than 2xx. Its status is 0 if there was no response.
export class RequestError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get transient() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

// A node waits 5 s for a leader, so one that takes much longer to answer is unreachable.
const timeout = 8000;

// slowly is the signal for a request that moves or reads a whole Terraform state.
export const slowly = () => AbortSignal.timeout(10 * 60 * 1000);

export async function request(method, path, { body, signal = AbortSignal.timeout(timeout) } = {}) {
  let response;
  try {
    response = await fetch(prefix + path, { method, signal, headers: { 'Atoll-UI': '1' }, body: body instanceof Blob ? body : body && JSON.stringify(body) });
  } catch {
    throw new RequestError(0, 'the node does not answer');
  }
  if (response.ok) return response;
  if (response.status === 401 && path !== '/login') dispatchEvent(new CustomEvent('session-ended', { detail: method }));
  const problem = await response.json().catch(() => ({}));
  throw new RequestError(response.status, problem.detail ?? `the answer was HTTP ${response.status}`);
}

export async function get(path, ...signals) {
  const response = await request('GET', path, { signal: AbortSignal.any([...signals, AbortSignal.timeout(timeout)]) });
  return response.json().catch(() => Promise.reject(new RequestError(0, 'the answer was cut short')));
}

// query is '?a=1' for the fields that have a value.
export function query(fields) {
  const text = new URLSearchParams(Object.entries(fields).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
