// The open chat: each input, the run that it started, and that run's forks beside it.
import { resume } from "./actions.js";
import { actionButton, cardView, pendingOf, problemView } from "./cards.js";
import { offerCase } from "./cases.js";
import { $, h } from "./dom.js";
import { messagesOf } from "./runs.js";
import { isLive, openRuns, redraw, state, tracedRun } from "./state.js";
import { filesView, plainText, stepsView } from "./steps.js";
import { stepKey, timeOf } from "./trace.js";
import { duration, elapsed, now, plural, stateOf, usd } from "./words.js";

const QUIET_S = 2; // a model that has been silent for longer is said to be waited for

// The model call that has no reply yet. The server knows of retries and delegates sooner than the stream does.
function waitView(run) {
  const open = messagesOf(run).findLast((message) => message.isOpen);
  const asking = run.asking && (run.asking.run_id !== run.run_id || run.asking.turn > run.turns) ? run.asking : null;
  if (!asking && !(open && run.stream)) return null;
  const silence = now() - Math.max(asking?.heardAt ?? 0, (run.stream && run.heardAt) || 0);
  const whose = asking && asking.run_id !== run.run_id ? `${asking.agent}'s model` : "the model";
  const retries = asking?.retries ?? run.retries ?? [];
  const isWaiting = isLive(run) && (silence >= QUIET_S || !(open?.content || open?.reasoning));
  return [
    retries.map(({ attempt, error, delay_s }) => h("p.text.retry", `Retry ${attempt} after ${duration(delay_s)}: ${error}`)),
    isWaiting && h("p.note.waiting", `Waiting for ${whose}`, silence >= 1 && ` · ${elapsed(silence)}`),
  ];
}

function endingView(run) {
  if (isLive(run)) return null;
  if (run.status === "dead") return h("p.note", "The process that was running this has ended.");
  if (run.stop_reason === "superseded") return h("p.note", "A later message took the place of this run.");
  if (run.stop_reason === "cancelled") return null;
  return [run.reason && h("p.text.error", run.reason), run.warning && h("p.note", run.warning)];
}

function showTrace(run) {
  Object.assign(state, { selected: run.run_id, drawer: "trace", isTraceFolded: false });
  redraw();
}

function showRequest(run) {
  state.unfolded.add(stepKey(run.run_id, Math.max(run.turns, messagesOf(run).at(-1)?.turn ?? 1)));
  showTrace(run);
  requestAnimationFrame(() => [...$("trace").querySelectorAll(".llm[open]")].at(-1)?.scrollIntoView());
}

function footerView(run) {
  const { word, tone } = stateOf(run);
  const facts = [word];
  if (!isLive(run) && run.spans.length) facts.push(duration(timeOf(run)));
  if (!isLive(run) && run.usage) facts.push(plural(run.usage.total, "token"), usd(run.cost));
  const isLatest = run.fork || run === openRuns().findLast((each) => !each.fork); // else its session has moved on
  const isAtRest = state.about.dev && !isLive(run) && run.loaded >= 0;
  const traceButton = { key: "trace", onclick: () => showTrace(run), title: "Show this run's trace", ariaPressed: String(run === tracedRun()) };
  return h("footer.row",
    h(`button.quiet.clip.dot.${tone}`, traceButton, facts.join(" · ")),
    run.resumable && isLatest && !isLive(run) && actionButton("button", run, "Resume", () => resume(run)),
    isAtRest && h("span.more",
      h("button.quiet", { onclick: () => showRequest(run) }, "Request"),
      h("button.quiet", { onclick: () => offerCase(run) }, "Save as eval")));
}

function runView(run, heading) {
  const pending = pendingOf(run);
  const ownCalls = pending.filter((item) => item.agent === run.agent).map((item) => item.call_id);
  const unread = run.steers.filter((text) => !run.messages.slice(1).some((message) => message.content === text));
  return h("article", { key: run.run_id, ariaBusy: String(isLive(run)) },
    heading && h("h2", heading),
    stepsView(run, run, ownCalls),
    waitView(run),
    isLive(run) && unread.map((text) => plainText("p.added", text)),
    pending.map((item) => cardView(run, item)),
    endingView(run),
    problemView(run, "run"),
    run.savedCase && h("p.note", { role: "status" }, "Saved as ", h("code", run.savedCase)),
    footerView(run));
}

function originOf(run) {
  const parent = run.fork && state.runs.get(run.fork.run_id);
  return parent ? originOf(parent) : run;
}

function exchangeView([first, ...forks]) {
  const input = first.fork || first.loaded < 0 ? first.title : first.input;
  return h(`section.exchange${forks.length ? ".compared" : ""}`, { key: first.run_id },
    input && plainText("p.user", input),
    first.messages[0] && filesView(first.messages[0]),
    h("div.versions", runView(first, forks.length && "Original"), forks.map((run) => runView(run, `Again from turn ${run.fork.turn}`))));
}

function welcomeView() {
  const { name, description, store, tools } = state.about;
  return h("div.welcome",
    h("h3", name),
    h("p", description || "Send a message to start a run."),
    store === false && h("p.note", "This agent has no store: each message stands alone, and a pause cannot be resumed."),
    state.chat && h("p.note", "The chat ", h("code", state.chat), " has no runs here."),
    tools?.length && [h("h2", "Tools"), tools.map((tool) => h("div.row", h("code", tool.name), h("p.clip", tool.description)))]);
}

export function threadView() {
  const exchanges = [...Map.groupBy(openRuns(), originOf).values()];
  return exchanges.length ? exchanges.map(exchangeView) : welcomeView();
}
