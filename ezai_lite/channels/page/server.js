// Requests to the server that sent this page.
import { parse } from "./words.js";

const BASE = location.pathname.replace(/\/?$/, "/");
const READ_TIMEOUT_MS = 30_000;

// `status` is 0 if no answer came. `body` is the server's whole reply.
export class Failure extends Error {
  constructor(status, body) {
    super(body.error ?? `The server answered ${status}.`);
    Object.assign(this, { status, body });
  }
}

async function request(path, options) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const response = await fetch(BASE + path, { ...options, headers }).catch(() => {
    throw new Failure(0, { error: "The server did not answer." });
  });
  if (!response.ok) throw new Failure(response.status, await response.text().then(parse).catch(() => ({})));
  return response;
}

export async function get(path, query = {}) {
  const response = await request(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
  return parse(await response.text());
}

export const post = (path, body = {}, signal) => request(path, { method: "POST", body: JSON.stringify(body), signal });

export async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const lines = piece.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield parse(line.slice(6));
  }
}
