// Whatever a model, a tool or a user wrote enters the page through `h`, as text nodes and never as markup.
const $ = (id) => document.getElementById(id);
const BASE = location.pathname.replace(/\/?$/, "/");
const POLL_MS = 1500;
const chats = new Map(); // by session id, or by run id for a run that has no session
const unfolded = new Set();
let about = {}, chat, selected, reloaded, listed = "", limit = 50;

function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat(2).filter(Boolean));
  return node;
}
const count = (n) => n.toLocaleString("en");
const usd = (cost) => (cost == null ? "unpriced" : "$" + cost.toFixed(cost && cost < 0.001 ? 5 : cost && cost < 1 ? 4 : 2));
const span = (s) => (s < 0.0005 ? "<1 ms" : s < 1 ? `${Math.round(s * 1000)} ms` : s < 120 ? `${s.toFixed(s < 10 ? 2 : 0)} s` : `${count(Math.round(s / 60))} min`);
const roots = (run) => (run.spans ?? []).filter((each) => !each.depth);
const duration = (run) => roots(run).reduce((sum, each) => sum + each.duration_s, 0);
const when = (s) => new Date(s * 1000).toLocaleString([], Date.now() / 1000 - s < 43200 ? { timeStyle: "short" } : { month: "short", day: "numeric" });
// Someone approves what this shows, so invisible characters are spelled out and long integers keep every digit.
const show = (value, indent) => JSON.stringify(value, null, indent).replace(/\p{Cf}/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
const brief = (args) => (typeof args === "string" ? args : Object.entries(args).map(([key, value]) => `${key}=${show(value)}`).join(" ")).slice(0, 200);
const parse = (text) => JSON.parse(text, (_, value, raw) => (raw && Math.abs(typeof value === "number" && value) >= 2 ** 53 ? JSON.rawJSON(raw.source) : value));

async function request(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const response = await fetch(BASE + path, { ...options, headers });
  if (response.status === 401 && !$("login").open) $("login").showModal();
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? `HTTP ${response.status}`);
  return response;
}
const get = async (path) => parse(await (await request(path)).text());
const runPath = (run) => `runs/${encodeURIComponent(run.run_id)}`;

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const lines = piece.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield parse(line.slice(6));
  }
}

// Runs

function apply(run, event) {
  const reply = () => (run.open ??= run.messages[run.messages.push({ role: "assistant", content: "", reasoning: "" }) - 1]);
  if (event.kind === "run_start") run.run_id = event.run_id;
  else if (event.kind === "text_delta") reply().content += event.text;
  else if (event.kind === "reasoning_delta") reply().reasoning += event.text;
  else if (event.kind === "llm_done") run.open = null;
  else if (event.kind === "tool_done") run.messages.push({ role: "tool", call_id: event.call_id, content: event.output, is_error: !!event.error });
  else if (event.kind === "run_done") Object.assign(run, event);
  else if (event.kind === "tool_start" && !run.messages.some((m) => m.tool_calls?.some((call) => call.id === event.call_id)))
    run.messages.push({ role: "assistant", tool_calls: [{ id: event.call_id, name: event.name, args: event.args }] });
}

async function drive(run, path, body) {
  const owner = chat;
  owner.abort = new AbortController();
  Object.assign(run, { status: "running", pending: [], error: null, reason: null, open: null });
  selected = run;
  draw();
  $("input").focus();
  try {
    const response = await request(path, { method: "POST", body: JSON.stringify({ ...body, stream: true }), signal: owner.abort.signal });
    for await (const event of events(response)) {
      apply(run, event);
      run.frame ||= requestAnimationFrame(() => { run.frame = 0; redraw(run); });
    }
    if (run.status === "running") throw new Error("The connection was lost.");
  } catch (error) {
    const stopped = error.name === "AbortError";
    Object.assign(run, { status: stopped ? "stopped" : "failed", error: stopped ? null : error.message });
    if (run.run_id) await get(runPath(run)).then((stored) => Object.assign(run, stored), () => {});
    else if (owner === chat && !$("input").value) $("input").value = run.input; // it never became a run
  }
  owner.abort = null;
  draw();
  await list().catch(() => {});
}

function send() {
  const input = $("input").value;
  if (!input.trim() || chat.abort) return;
  if (chat.runs.length && !chat.session && about.store) newChat();
  if (about.store) chat.session ??= chat.id;
  const run = { input, messages: [{ role: "user", content: input }], started_at: Date.now() / 1000 };
  chats.set(chat.id, chat);
  chat.runs.push(run);
  $("input").value = "";
  $("scroll").scrollTop = $("scroll").scrollHeight;
  drive(run, "chat", { input, session_id: chat.session });
}

// Merge the server's list into ours, so that runs begun or decided elsewhere show up too.
async function list() {
  if (!about.store) return;
  const { runs } = await get(`runs?limit=${limit}`);
  $("older").hidden = runs.length < limit || limit >= 1000;
  const seen = runs.map((run) => run.run_id + run.status + run.pending.length).join();
  if (seen === listed) return;
  listed = seen;
  for (const run of runs) {
    const id = run.session_id ?? run.run_id;
    if (!chats.has(id)) chats.set(id, { id, session: run.session_id, runs: [] });
    if (merge(chats.get(id), run) && chats.get(id) === chat) await fill(chat);
  }
  drawChats();
}

function merge(owner, run) {
  const known = owner.runs.find((each) => each.run_id === run.run_id);
  if (owner.abort) listed = ""; // its stream knows better; look again afterwards
  if (owner.abort || (known?.status === run.status && known.pending.length === run.pending.length)) return false;
  if (known) Object.assign(known, run, { stale: true });
  else owner.runs.push({ ...run, messages: [], stale: true });
  owner.runs.sort((a, b) => a.started_at - b.started_at);
  return true;
}

async function fill(owner) {
  const stale = owner.runs.filter((run) => run.stale);
  await Promise.all(stale.map(async (run) => Object.assign(run, await get(runPath(run)), { stale: false })));
  if (owner === chat && stale.length) draw();
}

async function openChat(next) {
  [chat, selected] = [next, null];
  history.replaceState(null, "", next.runs.length ? `#${encodeURIComponent(next.id)}` : location.pathname);
  draw();
  $("scroll").scrollTop = $("scroll").scrollHeight;
  if (next.session) for (const run of (await get(`runs?limit=1000&session_id=${encodeURIComponent(next.session)}`)).runs) merge(next, run);
  await fill(next);
}

function newChat() {
  openChat({ id: "chat-" + crypto.getRandomValues(new BigUint64Array(1))[0].toString(36), runs: [] });
  $("input").focus();
}

// The conversation

function fold(selector, key, ...children) {
  const ontoggle = (event) => (event.target.open ? unfolded.add(key) : unfolded.delete(key));
  return h(selector, { open: unfolded.has(key), ontoggle }, children);
}

function callView(run, call) {
  const result = run.messages.find((message) => message.call_id === call.id);
  if (run.pending.some((item) => item.call_id === call.id && item.agent === run.agent)) return null; // its question stands in for it
  const tone = result ? (result.is_error ? "failed" : "done") : run.status;
  const timed = run.spans?.findLast((each) => each.attributes.call_id === call.id);
  const args = call.args ?? call.raw ?? {};
  return fold("details.call", run.run_id + call.id,
    h("summary", h(`b.clip.dot.${tone}`, call.name),
      h("code.clip", brief(args), result && [" → ", h("span", result.content.slice(0, 200))]),
      h("small", tone !== "done" ? tone : timed && span(timed.duration_s))),
    h("dl", h("dt", "Arguments"), h("dd", h("pre", show(args, 2))),
      result && [h("dt", result.is_error ? "Error" : "Result"), h("dd", h("pre", result.content))]));
}

function questionView(run, item) {
  const doubt = item.reason === "in_doubt", disabled = !about.store || !!chat.abort;
  const decide = (body) => drive(run, `${runPath(run)}/resume`, body);
  const why = h("input", { placeholder: "Reason, if you deny", ariaLabel: "Reason for denying" });
  return h("section.ask",
    h("div.row", h("b.clip", item.name), h("span.pill.paused", doubt ? "may have run already" : "needs approval")),
    h("pre", show(item.args, 2)),
    h("div.row", why,
      h("button", { disabled, onclick: () => decide({ deny: { [item.id]: why.value } }) }, "Deny"),
      h("button.primary", { disabled, onclick: () => decide({ [doubt ? "retry" : "approve"]: [item.id] }) }, doubt ? "Run again" : "Approve")));
}

function messageView(run, message, index) {
  if (message.role === "tool") return [];
  if (message.role === "user") return [h(index ? "p.text.note" : "p.text.user", message.content)];
  return [
    message.reasoning && fold("details.thought", run.run_id + index, h("summary", "Reasoning"), h("p.text", message.reasoning)),
    message.content && h("p.text.answer", message.content),
    ...(message.tool_calls ?? []).map((call) => callView(run, call)),
  ];
}

function runView(run) {
  const live = run.status === "running", problem = run.error ?? (run.status === "failed" && run.reason);
  const facts = [run.status, ...(live || !run.spans ? [] : [span(duration(run)), `${count(run.usage.total)} tokens`, usd(run.cost)])];
  const superseded = run.reason?.startsWith("superseded");
  const resumable = about.store && run.usage && run.started_at && !superseded && !chat.abort && !run.pending.length && run.status !== "done";
  const select = () => { selected = run; chat.runs.forEach(redraw); drawTrace(); run.node.querySelector("footer button").focus(); };
  return (run.node = h("article", { ariaBusy: live },
    run.messages.map((message, index) => messageView(run, message, index)),
    run.pending.map((item) => questionView(run, item)),
    problem && h("p.text.error", problem), run.warning && h("p.note", run.warning),
    superseded && h("p.note", "A later message took the place of this run."),
    h("footer.row",
      h(`button.quiet.clip.dot.${run.status}`, { onclick: select, title: "Show this run's trace", ariaPressed: run === shownRun() }, facts.join("  ·  ")),
      resumable && h("button", { onclick: () => drive(run, `${runPath(run)}/resume`, {}) }, "Resume"))));
}

function welcome() {
  return h("div.welcome", h("h3", about.name), h("p", about.description || "Send a message to start a run."),
    about.store === false && h("p.note", "This agent has no store: each message stands alone, and a pause cannot be resumed."),
    about.tools?.length && [h("h2", "Tools"), about.tools.map((tool) => h("div.row", h("code", tool.name), h("p.clip", tool.description)))]);
}

function following(change) {
  const pane = $("scroll"), atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 60;
  change();
  if (atEnd) pane.scrollTop = pane.scrollHeight;
}
const redraw = (run) => chat.runs.includes(run) && following(() => run.node?.replaceWith(runView(run)));
const shownRun = () => selected ?? chat.runs.at(-1);
const ordered = () => [...chats.values()].sort((a, b) => b.runs.at(-1).started_at - a.runs.at(-1).started_at);

function drawChats() {
  const hadFocus = $("chats").contains(document.activeElement);
  $("chats").replaceChildren(...ordered().map((each) => {
    const last = each.runs.at(-1), runs = each.runs.length > 1 ? ` · ${each.runs.length} runs` : "";
    return h("button.quiet", { onclick: () => openChat(each), ariaCurrent: each === chat },
      h(`span.clip.dot.${last.status}`, each.runs[0].input.slice(0, 200) || "(a file)"),
      h("small.clip", when(last.started_at), runs, last.status !== "done" && ` · ${last.status}`));
  }));
  if (!chats.size) $("chats").append(h("p.note", "None yet."));
  if (hadFocus) $("chats").querySelector("[aria-current=true]")?.focus();
}

function draw() {
  following(() => $("thread").replaceChildren(...(chat.runs.length ? chat.runs.map(runView) : [welcome()])));
  if (chat.runs.length) history.replaceState(null, "", `#${encodeURIComponent(chat.id)}`);
  $("send").textContent = chat.abort ? "Stop" : "Send";
  drawChats();
  drawTrace();
}

// The waterfall. Time spent waiting for a decision is left out, or it would squeeze everything else.

function spanView(each, offset, total) {
  const a = each.attributes, kind = { "llm.complete": "llm", "tool.execute": "tool", "agent.run": "group", turn: "group" }[each.name];
  const label = each.name === "turn" ? `turn ${a.turn ?? "resumed"}` : a.tool ?? a.model ?? a.agent ?? a.guardrail ?? (a.target ? `→ ${a.target}` : each.name);
  const bar = h("div.bar");
  Object.assign(bar.style, { left: `min(${(100 * Math.max(0, offset)) / total}%, 100% - 2px)`, width: `${Math.min(100, (100 * each.duration_s) / total)}%` });
  const spent = "input_tokens" in a && each.name !== "agent.run" && `${count(a.input_tokens)} in · ${count(a.output_tokens)} out · ${usd(a.cost)}`;
  const node = h(`details.span.${kind ?? "other"}${a.error || a.outcome === "tripped" ? ".failed" : ""}`,
    h("summary", h("span.clip", { title: each.name }, label), h("div.track", bar), h("small", span(each.duration_s)), spent && h("small.spent", spent)),
    h("pre", [each.name, ...Object.entries(a).map(([key, value]) => `${key}: ${value}`)].join("\n")));
  node.style.setProperty("--depth", each.depth);
  return node;
}

function waterfall(run) {
  const total = duration(run) || 1, rows = [];
  let root, before = 0;
  for (const each of run.spans) {
    if (!each.depth) {
      if (root) rows.push(h("p.gap", `resumed after ${span(each.started_at - root.started_at - root.duration_s)}`));
      [before, root] = [before + (root?.duration_s ?? 0), each];
    }
    rows.push(spanView(each, before + each.started_at - root.started_at, total));
  }
  return [h("div.scale", h("div", h("small", "0"), h("small", span(total)))), ...rows];
}

function drawTrace() {
  const run = shownRun(), ready = run?.spans?.length;
  const totals = ready && { Time: span(duration(run)), "Tokens in": count(run.usage.input), "Tokens out": count(run.usage.output), Cost: usd(run.cost) };
  $("trace").replaceChildren(
    h("div.row", h("h2", "Trace"), run && [h(`span.pill.${run.status}`, run.status), h("code.clip", run.run_id)]),
    ...(ready
      ? [h("dl.totals", Object.entries(totals).map(([name, value]) => h("div", h("dt", name), h("dd.clip", value)))), ...waterfall(run)]
      : [h("p.note", "When a run ends or pauses, its steps appear here with their time, tokens and cost.")]));
}

// The server, and the keyboard

async function poll() {
  let state = ["done", "connected"];
  try {
    const next = await get("about"), changed = show(next) !== show(about);
    if (next.loads > about.loads) reloaded = new Date();
    about = next;
    const trouble = about.load_error ?? about.channel_error;
    if (trouble) state = ["failed", about.load_error ? "did not load" : "a channel failed"];
    else if (reloaded) state[1] = `reloaded ${reloaded.toLocaleTimeString()}`;
    if (changed) {
      Object.assign($("banner"), { hidden: !trouble, textContent: trouble });
      $("name").textContent = about.name ?? "ezai";
      $("model").textContent = about.model;
      document.title = about.name ? `${about.name} · ezai` : "ezai";
      draw();
    }
    await list();
  } catch {
    state = ["failed", "not connected"];
  }
  if ($("state").textContent !== state[1]) Object.assign($("state"), { className: `dot ${state[0]}`, textContent: state[1] });
}

$("composer").onsubmit = (event) => { event.preventDefault(); chat.abort ? chat.abort.abort() : send(); };
$("input").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) { event.preventDefault(); send(); }
};
$("new").onclick = newChat;
$("older").onclick = () => { limit = Math.min(1000, limit * 4); list(); };
$("login").onsubmit = () => { sessionStorage.token = $("token").value.trim(); setTimeout(poll); };
$("theme").onclick = () => {
  const dark = localStorage.theme ? localStorage.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.style.colorScheme = localStorage.theme = dark ? "light" : "dark";
};
document.onkeydown = (event) => {
  const step = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key], next = step && ordered()[ordered().indexOf(chat) + step];
  if (event.key === "Escape" && !event.isComposing) chat.abort?.abort();
  else if (event.altKey && !event.ctrlKey && event.code === "KeyN") newChat();
  else if (next) openChat(next);
  else return;
  if (event.altKey) event.preventDefault();
};

document.documentElement.style.colorScheme = localStorage.theme ?? "";
const wanted = new URLSearchParams(`id=${location.hash.slice(1)}`).get("id");
newChat();
await poll();
if (chats.has(wanted) && !chat.runs.length) openChat(chats.get(wanted));
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden && !$("login").open) await poll();
}
