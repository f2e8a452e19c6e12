// A card for each call that waits: for approval, an answer, a result, or because nobody knows whether it ran.
import { resume, supplyResult } from "./actions.js";
import { h } from "./dom.js";
import { drafted, drafts, isLive, redraw, state } from "./state.js";
import { plainText } from "./steps.js";
import { editable, elapsed, now, parse, show } from "./words.js";

export const pendingOf = (run) => run.pending.filter((item) => !run.decided.has(item.id));

// A button that changes a run. It is off while anything that it might be mistaken for is on the move.
export function actionButton(selector, run, label, onclick) {
  const disabled = state.isSettling || run.isBusy || isLive(run);
  return h(selector, { key: label, type: "button", disabled, onclick }, label);
}

export const problemView = (run, place) => run.problem?.place === place && h("p.text.error", { role: "alert" }, run.problem.text);

// A field in which Enter does `act` with what was typed.
function entry(run, name, label, placeholder, act) {
  const onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing && event.target.value.trim() && !isLive(run)) act();
  };
  return h("input", { ...drafted(name), ariaLabel: label, placeholder, dir: "auto", onkeydown });
}

const typed = (name) => drafts.get(name)?.trim() ?? "";

function approval(run, { id, args }) {
  const [reason, edited] = [`reason ${id}`, `arguments ${id}`];
  const isEditing = state.about.changed_arguments && drafts.has(edited);
  const isChanged = isEditing && drafts.get(edited) !== editable(args);
  const deny = () => resume(run, id, { deny: { [id]: typed(reason) } });
  const approve = () => {
    if (!isChanged) return resume(run, id, { approve: [id] });
    const changed = readArguments(run, id, drafts.get(edited));
    if (changed) resume(run, id, { approve: { [id]: changed } });
  };
  const toggle = () => {
    if (!drafts.delete(edited)) drafts.set(edited, editable(args));
    run.problem = null;
    redraw();
  };
  return {
    label: "needs approval",
    tool: state.about.changed_arguments && h("button.quiet.small", { onclick: toggle }, isEditing ? "Undo changes" : "Edit arguments"),
    body: isEditing ? h("textarea.code", { ...drafted(edited), ariaLabel: "Arguments", spellcheck: false }) : h("pre", show(args, 2)),
    controls: [
      entry(run, reason, "Reason for denying", "Reason, if you deny", deny),
      actionButton("button", run, "Deny", deny),
      actionButton("button.primary", run, isChanged ? "Approve as changed" : "Approve", approve),
    ],
  };
}

function readArguments(run, id, text) {
  try {
    const args = parse(text);
    if (args?.constructor === Object) return args;
    throw new Error("it must begin with {");
  } catch (error) {
    run.problem = { place: id, text: `The arguments are not a JSON object: ${error.message}` };
    redraw();
  }
}

function question(run, { id, note }) {
  const name = `answer ${id}`;
  const answer = () => typed(name) && resume(run, id, { answers: { [id]: typed(name) } }, "answer");
  return {
    label: "asks you",
    body: plainText("p", note),
    controls: [entry(run, name, "Answer", "Your answer", answer), actionButton("button.primary", run, "Answer", answer)],
  };
}

function doubt(run, { id, args, note }) {
  const name = `result ${id}`;
  const itRan = () => supplyResult(run, id, typed(name) || "It ran. Its result was lost.");
  return {
    label: "in doubt",
    body: [plainText("p.note", note || "It was cut off, and may have run already."), h("pre", show(args, 2))],
    controls: [
      state.about.dev && [entry(run, name, "Its result", "Its result, if it ran", itRan), actionButton("button", run, "It ran", itRan)],
      actionButton("button", run, "Run again", () => resume(run, id, { retry: [id] })),
      actionButton("button", run, "Give up", () => resume(run, id, { deny: [id] })),
    ],
  };
}

function wait(run, { id, args, note, until }) {
  const name = `result ${id}`;
  const supply = () => typed(name) && supplyResult(run, id, typed(name));
  let label = "waiting";
  if (until) label = until > now() ? `waiting, ${elapsed(until - now())} left` : "its time is up";
  return {
    label,
    body: [note && plainText("p", note), show(args) !== "{}" && h("pre", show(args, 2))],
    controls: [
      state.about.dev && [entry(run, name, "Its result", "Its result", supply), actionButton("button", run, "Supply result", supply)],
      actionButton("button", run, "Give up", () => resume(run, id, { deny: [id] })),
    ],
  };
}

const CARDS = { approval, question, in_doubt: doubt, waiting: wait };

export function cardView(run, item) {
  const { label, tool, body, controls } = CARDS[item.reason](run, item);
  const canDecide = state.about.store && (state.about.approvals || item.reason === "question");
  const asker = item.agent !== run.agent && h("small", " from ", h("bdi", item.agent));
  return h("section.ask", { key: item.id, ariaLabel: `${item.name}: ${item.reason.replace("_", " ")}` },
    h("div.row", h("span.clip", h("b", item.name), asker), canDecide && tool, h("span.pill.paused", label)),
    body,
    problemView(run, item.id),
    canDecide && h("div.row.controls", controls),
    !canDecide && state.about.store && h("p.note", "This server takes no decisions from its clients."));
}
