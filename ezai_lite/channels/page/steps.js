// A run's messages and calls. A delegate's are drawn by the same code, inside the call that started it.
import { h } from "./dom.js";
import { directionOf, markdown, safeLink } from "./markdown.js";
import { messagesOf, resultOf } from "./runs.js";
import { isLive, redraw, state } from "./state.js";
import { briefly, duration, plural, show } from "./words.js";

// A `details` element whose state outlives redraws.
export function fold(selector, key, summary, ...body) {
  const onclick = (event) => {
    event.preventDefault();
    if (!state.unfolded.delete(key)) state.unfolded.add(key);
    redraw();
  };
  return h(selector, { key, open: state.unfolded.has(key) }, h("summary", { onclick }, summary), body);
}

export const plainText = (selector, text) => h(`${selector}.text`, { dir: directionOf(text) }, text);
export const argumentsOf = (call) => call.args ?? call.raw ?? {};
export const callsOf = (steps) => messagesOf(steps).flatMap((message) => message.tool_calls ?? []);

// A run, and its delegates at any depth.
export function treeOf(steps) {
  return [steps, ...Object.values(steps.calls).flatMap(({ delegate }) => (delegate ? treeOf(delegate) : []))];
}

const rendered = new WeakMap(); // by message, as a chat is redrawn for each piece of a stream

function answerView(message) {
  if (rendered.get(message)?.text !== message.content) {
    rendered.set(message, { text: message.content, view: h("div.answer", markdown(message.content)) });
  }
  return rendered.get(message).view;
}

function citationsView(citations) {
  const sources = new Map(citations.map((each) => [each.url || each.title, each]));
  const items = [...sources.values()].map(({ url, title, text }) => h("li", { title: text ?? "" }, safeLink(url, h("bdi", title || url))));
  return h("ol.citations", { ariaLabel: "Sources" }, items);
}

// What became of a call: a word, and the tone that colours it. `run` is the top run.
export function outcomeOf(run, steps, call) {
  const result = resultOf(steps, call);
  const { outcome, delegate } = steps.calls[call.id] ?? {};
  if (outcome) return { word: outcome, tone: result?.is_error ? "stopped" : "done" };
  if (result?.is_error) return { word: "failed", tone: "failed" };
  if (!result && isLive(run)) return { word: "running", tone: "running" };
  if (!result) return { word: run.pending.length ? "waiting" : "unfinished", tone: "paused" };
  const inner = delegate ? treeOf(delegate) : [];
  const failures = inner.flatMap((each) => callsOf(each).filter((made) => resultOf(each, made)?.is_error && !each.calls[made.id].outcome));
  if (failures.length) return { word: `${plural(failures.length, "call")} failed inside`, tone: "paused" };
  return { word: "", tone: "done" };
}

export const callDetails = (steps, call) => detailsView(argumentsOf(call), resultOf(steps, call), steps.calls[call.id]?.changed);

function detailsView(args, result, isChanged) {
  return h("dl.details",
    h("dt", "Arguments"),
    h("dd", h("pre", show(args, 2)), isChanged && h("small", "Changed on approval")),
    result && [h("dt", result.is_error ? "Error" : "Result"), h("dd", h("pre", result.content), filesView(result))]);
}

export const filesView = (message) => message.files && h("p.note", `Files: ${message.files.map((name) => name || "unnamed").join(", ")}`);

function callView(run, steps, call) {
  const result = resultOf(steps, call);
  const { word, tone } = outcomeOf(run, steps, call);
  const timed = steps === run && run.spans.findLast((span) => span.depth <= 2 && span.attributes.call_id === call.id);
  const delegate = steps.calls[call.id]?.delegate;
  const summary = [
    h(`b.clip.dot.${tone}`, call.name),
    h("code.clip", briefly(argumentsOf(call)), result && [" → ", h("bdi", result.content.slice(0, 200))]),
    h(`small.${tone}`, word || (timed && duration(timed.duration_s))),
  ];
  const inner = delegate && h("div.delegate", h("h2", delegate.agent), stepsView(run, delegate));
  return fold("details.call", `call ${steps.run_id} ${call.id}`, summary, callDetails(steps, call), inner);
}

// A call that the vendor made by itself, such as a web search.
function hostedView(key, { name, args, output, error }) {
  const summary = [h(`b.clip.dot.${error ? "failed" : "done"}`, name), h("code.clip", briefly(args)), h("small", "at the vendor")];
  return fold("details.call", key, summary, detailsView(args, { content: error || output, is_error: Boolean(error) }));
}

function replyView(run, steps, message, hidden) {
  const isCut = message.isOpen && !run.stream;
  const isOutput = steps === run && message === run.messages.at(-1) && run.output != null && typeof run.output !== "string";
  return [
    message.reasoning && fold("details.thought", `thought ${steps.run_id} ${message.turn}`, "Reasoning", plainText("p", message.reasoning)),
    (message.hosted_calls ?? []).map((call, index) => hostedView(`hosted ${steps.run_id} ${message.turn} ${index}`, call)),
    isOutput ? h("div.answer", h("pre", show(run.output, 2))) : message.content && answerView(message),
    message.citations?.length && citationsView(message.citations),
    isCut && message.content && h("span.pill.partial", "partial"),
    (message.tool_calls ?? []).filter((call) => !hidden.includes(call.id)).map((call) => callView(run, steps, call)),
  ];
}

// All that followed the input. The calls in `hidden` have a card that stands in for them.
export function stepsView(run, steps, hidden = []) {
  const views = messagesOf(steps).map((message, index) => {
    if (message.role === "assistant") return replyView(run, steps, message, hidden);
    if (message.role === "tool" || (index === 0 && !steps.fork)) return null;
    return plainText("p.added", message.content); // a steer, or a request to correct the answer
  });
  return [views, steps.partial && [h("div.answer", markdown(steps.partial)), !isLive(run) && h("span.pill.partial", "partial")]];
}
