// One run's steps on a time line. Time spent waiting for a decision is left out, or it would squeeze the rest.
import { h } from "./dom.js";
import { modelStepView } from "./request.js";
import { messagesOf } from "./runs.js";
import { state } from "./state.js";
import { callDetails, callsOf, fold, outcomeOf, treeOf } from "./steps.js";
import { count, duration, plural, stateOf, usd } from "./words.js";

const KINDS = { "llm.complete": "llm", "tool.execute": "tool", "tool.hosted": "tool", "agent.run": "group" };

export const timeOf = (run) => run.spans.reduce((sum, span) => sum + (span.depth ? 0 : span.duration_s), 0);
export const stepKey = (runId, turn) => `step ${runId} ${turn}`;

// A row for each span, with the run and the turn that it belongs to. A turn's own span would only repeat its steps.
function timedRows(run) {
  const byId = new Map(treeOf(run).map((steps) => [steps.run_id, steps]));
  const rows = [];
  const path = [];
  let root = null;
  let before = 0;
  for (const span of run.spans) {
    path.splice(span.depth, Infinity, span);
    let pause = null;
    if (!span.depth) {
      if (root) pause = span.started_at - root.started_at - root.duration_s;
      before += root?.duration_s ?? 0;
      root = span;
    }
    if (span.name === "turn") continue;
    const runId = path.findLast((each) => each.name === "agent.run").attributes.run_id;
    rows.push({
      ...span,
      kind: KINDS[span.name] ?? "other",
      depth: path.filter((each) => each.name !== "turn").length - 1,
      steps: byId.get(runId), // not there if the server keeps its delegates' steps to itself
      turn: path.at(-2)?.attributes.turn,
      offset: before + span.started_at - root.started_at,
      pause,
    });
  }
  return rows;
}

// Spans are stored when a run ends or pauses. The steps of one that is running, or was killed, have none.
function untimedRows(steps, timed, depth, asking) {
  const own = timed.filter((row) => row.steps === steps);
  const replies = messagesOf(steps).filter((message) => message.role === "assistant");
  if (asking?.run_id === steps.run_id && !replies.some((reply) => reply.turn === asking.turn)) replies.push({ turn: asking.turn });
  return replies.flatMap(({ turn, tool_calls: calls = [] }) => [
    ...(own.some((row) => row.kind === "llm" && row.turn === turn) ? [] : [{ kind: "llm", depth, steps, turn, attributes: {} }]),
    ...calls.flatMap((call) => {
      const isTimed = own.some((row) => row.attributes.call_id === call.id);
      const row = { kind: "tool", depth, steps, attributes: { tool: call.name, call_id: call.id } };
      const delegate = steps.calls[call.id]?.delegate;
      return [...(isTimed ? [] : [row]), ...(delegate ? untimedRows(delegate, timed, depth + 1, asking) : [])];
    }),
  ]);
}

function labelOf({ kind, name, turn, attributes }) {
  if (kind === "llm") return [`turn ${turn} `, h("small", attributes.model)];
  if (attributes.target) return `→ ${attributes.target}`;
  return attributes.tool ?? attributes.agent ?? attributes.guardrail ?? name;
}

function spentBy({ kind, attributes }) {
  const { input_tokens: input, output_tokens: output, cost, retries } = attributes;
  const facts = [];
  if (input !== undefined && kind !== "group") facts.push(`${count(input)} in`, `${count(output)} out`, usd(cost));
  if (retries) facts.push(plural(retries + 1, "attempt"));
  return facts.join(" · ");
}

function rowView(run, row, key, total) {
  const { kind, steps, attributes } = row;
  const call = kind === "tool" && steps && callsOf(steps).find((each) => each.id === attributes.call_id);
  const outcome = call ? outcomeOf(run, steps, call) : { tone: attributes.error || attributes.outcome === "tripped" ? "failed" : "" };
  const isTimed = row.duration_s !== undefined;
  const bar = isTimed && h("div.bar", {
    style: { left: `min(${(100 * Math.max(0, row.offset)) / total}%, 100% - 2px)`, width: `${Math.min(100, (100 * row.duration_s) / total)}%` },
  });
  const spent = spentBy(row);
  const summary = [
    h("span.clip", { style: { "--depth": row.depth } }, labelOf(row)),
    h("div.track", bar),
    h("small", isTimed ? duration(row.duration_s) : outcome.word),
    spent && h("small.spent", { style: { "--depth": row.depth } }, spent),
  ];
  return [
    row.pause != null && h("p.gap", `resumed after ${duration(row.pause)}`),
    fold(`details.span.${kind}.${outcome.tone}`, key, summary, state.unfolded.has(key) && h("div.opened", openedView(run, row, call))),
  ];
}

function openedView(run, { kind, steps, turn, attributes, duration_s }, call) {
  if (call) return callDetails(steps, call);
  const facts = h("pre.facts", Object.entries(attributes).map(([name, value]) => `${name}: ${value}`).join("\n"));
  if (kind !== "llm") return facts;
  const wasAnswered = "finish" in attributes || duration_s === undefined;
  const reply = steps && messagesOf(steps).find((message) => message.turn === turn && (wasAnswered || message.isOpen));
  return [modelStepView(run, steps, turn, reply), attributes.finish && h("p.note", `Finished with "${attributes.finish}".`)];
}

function waterfall(run) {
  const timed = timedRows(run);
  const rows = [...timed, ...untimedRows(run, timed, 1, run.asking)];
  const keyOf = (row) => (row.kind === "llm" && row.steps ? stepKey(row.steps.run_id, row.turn) : `step ${run.run_id} ${row.name} ${row.attributes.call_id}`);
  const last = new Map(rows.map((row) => [keyOf(row), row])); // a turn that failed is asked again after a resume
  const total = timeOf(run);
  return [
    total > 0 && h("div.scale", h("div", h("small", "0"), h("small", duration(total)))),
    rows.map((row, index) => rowView(run, row, last.get(keyOf(row)) === row ? keyOf(row) : `${keyOf(row)} ${index}`, total || 1)),
  ];
}

function totalsView(run) {
  const time = run.spans.length ? duration(timeOf(run)) : "–";
  const totals = { Time: time, "Tokens in": count(run.usage.input), "Tokens out": count(run.usage.output), Cost: usd(run.cost) };
  return [
    h("dl.totals", Object.entries(totals).map(([name, value]) => h("div", h("dt", name), h("dd.clip", value)))),
    run.unconfirmed_cost > 0 && h("p.note", `Replies that did not arrive may have cost up to ${usd(run.unconfirmed_cost)} more.`),
  ];
}

function budgetView({ name, per, period, max_usd, max_total_tokens, usd: dollars, tokens }) {
  const scope = [per && `per ${per}`, period && `this ${period}`].filter(Boolean).join(", ");
  const meter = (value, max, words) =>
    h("div.budget", h("div.row", h("span.clip", name, " ", h("small", scope)), h("small", words)), h("progress", { max, value, ariaLabel: name }));
  return [
    max_usd != null && meter(dollars, max_usd || 1, `${usd(dollars)} of ${usd(max_usd)}`),
    max_total_tokens != null && meter(tokens, max_total_tokens || 1, `${count(tokens)} of ${count(max_total_tokens)} tokens`),
  ];
}

export function traceView(run) {
  const { word, tone } = run ? stateOf(run) : {};
  return [
    h("div.row", h("h2", "Trace"), run && [h(`span.pill.${tone}`, word), h("code.clip", run.run_id)]),
    run?.usage && totalsView(run),
    run ? h("div.waterfall", waterfall(run)) : h("p.note", "A run's steps appear here, with their time, tokens and cost."),
    state.budgets.length && h("section.budgets", h("h2", "Budgets"), state.budgets.map(budgetView)),
  ];
}
