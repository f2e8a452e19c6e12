// A model step, opened: what was sent, what came back, and asking again from there.
import { fork } from "./actions.js";
import { actionButton } from "./cards.js";
import { h } from "./dom.js";
import { get } from "./server.js";
import { redraw, state } from "./state.js";
import { argumentsOf, filesView, fold, plainText } from "./steps.js";
import { show } from "./words.js";

const RETRY_READ_MS = 3000;
const requests = new Map(); // by run and turn

function sentFor(run, steps, turn) {
  const key = `${steps.run_id} ${turn} ${turn > steps.turns ? run.loaded : ""}`; // an unanswered turn may be asked anew
  if (!requests.has(key)) {
    requests.set(key, null);
    const failed = (failure) => {
      setTimeout(() => requests.delete(key), RETRY_READ_MS);
      return { problem: failure.message };
    };
    get("dev/request", { run_id: run.run_id, delegate: steps.run_id, turn }).catch(failed).then((sent) => {
      requests.set(key, sent);
      redraw();
    });
  }
  return requests.get(key);
}

// As the model saw it or wrote it, so no Markdown is rendered.
function rawMessage(message) {
  const role = message.role === "tool" ? `${message.name} ${message.is_error ? "error" : "result"}` : message.role;
  return h("div.raw",
    h("small", message.summary ? "summary" : role),
    message.reasoning && plainText("p.note", message.reasoning),
    message.content && plainText("p", message.content),
    filesView(message),
    (message.tool_calls ?? []).map((call) => h("pre", `${call.name}(${show(argumentsOf(call))})`)));
}

function sentView(key, sent) {
  if (!sent) return h("p.note", "Reading the request…");
  if (sent.problem) return h("p.text.error", sent.problem);
  const instructions = sent.messages[0]?.role === "system" ? sent.messages[0] : null;
  const history = sent.messages.slice(instructions ? 1 : 0);
  const toolView = ({ name, description, parameters }) =>
    fold("details.raw", `${key} tool ${name}`, [h("code", name), " ", h("small", description)], h("pre", show(parameters, 2)));
  const settings = Object.entries({ model: sent.model, ...sent.settings }).map(([name, value]) => `${name}: ${show(value)}`);
  return [
    sent.missing.map((what) => h("p.note", `Not shown: ${what}.`)),
    part("Instructions", instructions ? h("div.raw", plainText("p", instructions.content)) : h("p.note", "None")),
    part("History", h("div.history", history.map(rawMessage))),
    part("Tools", sent.tools.length ? sent.tools.map(toolView) : h("p.note", "None")),
    sent.output_schema && part("Output schema", h("pre.raw", show(sent.output_schema, 2))),
    part("Settings", h("pre.raw", settings.join("\n"))),
  ];
}

const part = (title, body) => h("section", { key: title, ariaLabel: title }, h("h2", title), body);

export function modelStepView(run, steps, turn, reply) {
  const canRead = state.about.dev && steps && !run.isUnsent;
  return [
    canRead && steps === run && h("div.row.again",
      actionButton("button", run, "Run again from here", () => fork(run, turn)),
      h("small", "with the agent as it is now")),
    canRead && sentView(`${steps.run_id} ${turn}`, sentFor(run, steps, turn)),
    steps && part("Reply", reply?.content || reply?.tool_calls?.length ? rawMessage(reply) : h("p.note", "None")),
  ];
}
