// What a person can do to a run. Nothing on the page changes for good until the server has taken the request.
import { load, sync, takeEvent } from "./runs.js";
import { eventsOf, post } from "./server.js";
import { drafts, isLive, newRun, openRuns, redraw, settle, state } from "./state.js";
import { now } from "./words.js";

const newId = () => [...crypto.getRandomValues(new Uint8Array(12))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const pathOf = (run, verb) => `runs/${encodeURIComponent(run.run_id)}/${verb}`;
const ignore = () => {}; // for a read that failed: the next poll says so, and reads again

export const messageDraft = () => `message ${state.chat}`;
export const steerable = () => openRuns().findLast((run) => isLive(run) && !run.fork);

// Send what is typed: to the run that is under way, or else as a new one.
export async function send() {
  const input = drafts.get(messageDraft()) ?? "";
  const live = steerable();
  if (!input.trim() || (live && (live.isUnsent || !state.about.store))) return;
  const chat = state.chat;
  drafts.delete(messageDraft());
  state.problem = "";
  if (!(live && (await steer(live, input))) && chat === state.chat) await start(input);
}

// Gives false if the run ended first, so that the message is to start the next.
async function steer(run, input) {
  run.steers.push(input);
  settle();
  try {
    await post(pathOf(run, "steer"), { input });
  } catch (failure) {
    run.steers.pop();
    if (failure.status === 409 && run.chat === state.chat) return false;
    giveBack(run.chat, input, failure);
  }
  return true;
}

async function start(input) {
  const { store } = state.about;
  const earlier = openRuns();
  if (!state.chat || (store && earlier.length && !earlier[0].session_id)) {
    const address = `#chat-${newId().slice(0, 12)}`;
    if (state.chat) history.pushState(null, "", address); // a run without a session cannot be followed up
    else history.replaceState(null, "", address);
    state.chat = address.slice(1);
  }
  const ids = { run_id: newId(), session_id: state.chat };
  const messages = [{ role: "user", content: input }];
  const started_at = Math.max(now(), (earlier.at(-1)?.started_at ?? 0) + 0.001); // our clock may be behind
  const run = newRun({ ...ids, chat: state.chat, title: input, messages, started_at, status: "running", isUnsent: true });
  run.stream = new AbortController();
  state.selected = null;
  settle();
  try {
    await follow(run, await stream("chat", { input, ...(store && ids) }, run.stream));
  } catch (failure) {
    run.stream = null;
    if (failure.body.started_at) return finish(run, failure.body); // it became a run, which says how it ended
    state.runs.delete(run.run_id);
    giveBack(run.chat, input, failure);
  }
}

function giveBack(chat, input, failure) {
  const name = `message ${chat}`;
  drafts.set(name, [input, drafts.get(name)].filter(Boolean).join("\n"));
  if (chat === state.chat) state.problem = `Not sent: ${failure.message}`;
  redraw();
}

// With a store the run is in the background, so that a reload or a lost connection does it no harm.
const stream = (path, body, { signal }) => post(path, { ...body, stream: true, background: state.about.store }, signal);

async function follow(run, response) {
  run.isUnsent = false;
  try {
    for await (const event of eventsOf(response)) takeEvent(run, event);
  } catch {
    // The stream was cut. What it brought stays, and the store tells the rest.
  }
  await finish(run);
}

async function finish(run, reply) {
  run.isUnsent = false;
  if (state.about.store) await load(run).catch(ignore);
  else if (reply) takeEvent(run, { ...reply, kind: "run_done" });
  else if (run.status === "running") run.status = "stopped";
  run.stream = null;
  redraw();
  await sync().catch(ignore);
}

// One request at a time may change a run. If it fails, the reason is shown at `place`: a card's id, or "run".
async function change(run, place, request) {
  if (run.isBusy) return;
  Object.assign(run, { isBusy: true, problem: null });
  settle();
  try {
    return await request();
  } catch (failure) {
    const hasMovedOn = failure.status === 409 || failure.body?.started_at; // the run itself then tells what happened
    if (!hasMovedOn) run.problem = { place, text: failure.message, status: failure.status };
    await load(run).catch(ignore);
  } finally {
    run.isBusy = false;
    redraw();
  }
}

// Go on with a run, perhaps with a decision on the pending call `id`. `verb` is "resume" or "answer".
export async function resume(run, id = "run", decision = {}, verb = "resume") {
  const controller = new AbortController();
  const response = await change(run, id, () => stream(pathOf(run, verb), decision, controller));
  if (!response) return;
  run.decided.add(id);
  run.stream = controller;
  state.selected = run.run_id;
  await follow(run, response);
}

export async function supplyResult(run, id, result) {
  await change(run, id, async () => {
    await post("dev/result", { run_id: run.run_id, id, result });
    await load(run);
  });
}

export async function fork(run, turn) {
  Object.assign(state, { selected: null, drawer: null }); // the trace follows the newest run, which will be the fork
  await change(run, "run", () => post("dev/fork", { run_id: run.run_id, turn }));
  await sync().catch(ignore);
}

export function stop() {
  for (const run of openRuns().filter(isLive)) {
    if (state.about.store) cancel(run);
    else run.stream.abort();
  }
}

async function cancel(run) {
  try {
    await post(pathOf(run, "cancel"));
    await load(run);
  } catch (failure) {
    // One that is not stored yet, as its input is still being checked, can be stopped in a moment.
    run.problem = { place: "run", text: `Not stopped: ${run.isUnsent ? "it is still starting." : failure.message}`, status: failure.status };
    redraw();
  }
}
