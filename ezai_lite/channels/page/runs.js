// Keeping our runs equal to the store's. The store is the truth; a stream only runs ahead of it.
import { get } from "./server.js";
import { cutReplies, isLive, newRun, openRuns, redraw, state } from "./state.js";
import { now } from "./words.js";

const MAX_LISTED = 1000;
let listLimit = 50;
let wholeChats = new Set(); // those whose older runs have been fetched
let chatWithForks = null;

export function listMore() {
  listLimit = Math.min(MAX_LISTED, listLimit * 4);
  return sync();
}

export const canListMore = () => state.hasOlder && listLimit < MAX_LISTED;

export async function sync() {
  if (!state.about.store) return;
  await listNewest();
  if (state.hasOlder && state.chat && chatWithForks !== state.chat) {
    const chat = state.chat;
    await listChat({ chat, forks: 1 });
    chatWithForks = chat;
  }
  await loadOpenRuns();
  if (state.about.dev) state.budgets = (await get("dev/budgets", { session_id: state.chat })).budgets;
  redraw();
  if (state.hasOlder) await completeChats();
}

export const loadOpenRuns = () => Promise.all(openRuns().filter(mayHaveChanged).map(load));

async function listNewest() {
  const limit = listLimit;
  const known = [...state.runs.values()].filter((run) => !run.stream && run.version !== undefined);
  const { runs } = await get("page/runs", { limit });
  state.hasOlder = runs.length === limit;
  const listed = new Set(runs.map((run) => run.run_id));
  const since = state.hasOlder ? runs.at(-1).started_at : 0;
  for (const run of known) {
    if (run.started_at > since && !listed.has(run.run_id)) state.runs.delete(run.run_id); // erased, or another store
  }
  runs.forEach(takeBrief);
}

const listChat = async (query) => (await get("page/runs", query)).runs.forEach(takeBrief);

// A chat's title and count need its first runs, which may be older than the list.
async function completeChats() {
  const sessions = new Set([...state.runs.values()].filter((run) => run.session_id || run.fork).map((run) => run.chat));
  for (const chat of sessions.difference(wholeChats)) {
    await listChat({ chat });
    wholeChats.add(chat);
    redraw();
  }
}

// For when the agent has been loaded again, perhaps with another store.
export function forgetLists() {
  wholeChats = new Set();
  chatWithForks = null;
}

function takeBrief(brief) {
  const run = state.runs.get(brief.run_id) ?? newRun(brief);
  if (run.loaded < 0 || run.chat !== state.chat) Object.assign(run, brief);
  else run.version = Math.max(run.version, brief.version); // an open run changes all at once, in `load`
}

function mayHaveChanged(run) {
  if (run.isUnsent) return false;
  return run.loaded < run.version || isLive(run) || !(run.status === "done" || run.is_over);
}

export async function load(run) {
  let view;
  try {
    view = await get("page/run", { id: run.run_id });
  } catch (failure) {
    if (failure.status !== 404) throw failure;
    if (!run.stream) state.runs.delete(run.run_id);
    return;
  }
  if (view.version < run.loaded) return; // a later answer overtook this one
  if (view.version > run.loaded && run.loaded >= 0) run.problem = null;
  if (run.loaded < 0 && cutReplies.has(run.run_id)) {
    const reply = cutReplies.get(run.run_id);
    run.replies.set(reply.turn, reply);
  }
  Object.assign(run, view, { loaded: view.version });
  if (view.asking) takeAsking(run, view.asking);
  redraw();
}

// The server remembers the model call under way, for a page that has no stream of it.
function takeAsking(run, asking) {
  asking.heardAt = now() - asking.silent_s;
  if (!run.stream && asking.text) run.replies.set(asking.turn, { ...newReply(asking.turn), content: asking.text });
}

const newReply = (turn) => ({ role: "assistant", turn, content: "", reasoning: "", tool_calls: [], hosted_calls: [], isOpen: true });

// The stored messages, and after them the replies that only the stream has brought so far.
export function messagesOf(run) {
  const ahead = [...(run.replies?.values() ?? [])].filter((reply) => reply.turn > run.turns);
  return [...run.messages, ...ahead];
}

export function resultOf(run, call) {
  return run.messages.findLast((message) => message.call_id === call.id) ?? run.results?.get(call.id);
}

export function takeEvent(run, event) {
  if (event.kind === "llm_start") {
    run.replies.set(event.turn, newReply(event.turn));
    run.retries = [];
  }
  const reply = [...run.replies.values()].at(-1);
  if (event.kind === "text_delta" && reply) reply.content += event.text;
  else if (event.kind === "reasoning_delta" && reply) reply.reasoning += event.text;
  else if (event.kind === "llm_done" && reply) reply.isOpen = false;
  else if (event.kind === "hosted_tool") reply?.hosted_calls.push(event);
  else if (event.kind === "retry") run.retries?.push(event);
  else if (event.kind === "tool_start") takeCall(run, reply, event);
  else if (event.kind === "tool_done") run.results.set(event.call_id, { content: event.output, is_error: Boolean(event.error) });
  else if (event.kind === "run_done" && !state.about.store) takeEnd(run, event);
  run.heardAt = now();
  redraw();
}

function takeCall(run, reply, { call_id: id, name, args }) {
  const isKnown = messagesOf(run).some((message) => message.tool_calls?.some((call) => call.id === id));
  if (!isKnown) reply?.tool_calls.push({ id, name, args });
}

// Without a store, the stream's last event is all that we will ever hear of the run.
function takeEnd(run, event) {
  const finished = [...run.replies.values()].filter((reply) => !reply.isOpen);
  Object.assign(run, event, { turns: finished.length, reason: event.error, partial: "" });
  run.messages.filter((message) => message.role === "assistant").forEach((reply, index) => (reply.turn = index + 1));
}
