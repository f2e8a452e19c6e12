// The frame around the chat: drawing, the address bar, the keyboard, and staying in touch with the server.
import { messageDraft, send, steerable, stop } from "./actions.js";
import { $, h, patch } from "./dom.js";
import { canListMore, forgetLists, listMore, loadOpenRuns, sync } from "./runs.js";
import { get } from "./server.js";
import { changes, chats, drafts, isLive, openRuns, redraw, state, tracedRun } from "./state.js";
import { threadView } from "./thread.js";
import { traceView } from "./trace.js";
import { plural, stateOf, when } from "./words.js";

const IDLE_POLL_MS = 1500;
const BUSY_POLL_MS = 400;
const narrow = matchMedia("(max-width: 1100px)");
let connection = { word: "", tone: "" };
let reloadedAt = null;
let isAtEnd = true; // whether the chat is to follow what is added to it

// Drawing

function chatButton([chat, runs]) {
  const own = runs.filter((run) => !run.fork);
  const { word, tone } = stateOf(own.at(-1) ?? runs.at(-1));
  const facts = [when(runs.at(-1).started_at), own.length > 1 && plural(own.length, "run"), word !== "done" && word];
  return h("button.quiet", { key: chat, onclick: () => go(chat), ariaCurrent: String(chat === state.chat) },
    h(`span.clip.dot.${tone}`, h("bdi", runs[0].title.slice(0, 200) || "(a file)")),
    h("small.clip", facts.filter(Boolean).join(" · ")));
}

function drawHeader() {
  const { name, model, load_error, channel_error } = state.about;
  document.title = name ? `${name} · ezai` : "ezai";
  patch($("name"), name ?? "ezai");
  patch($("model"), model);
  patch($("state"), connection.word);
  $("state").className = `dot ${connection.tone}`;
  patch($("banner"), load_error ?? channel_error);
  document.body.classList.toggle("no-trace", state.isTraceFolded);
  document.body.dataset.drawer = state.drawer ?? "";
  $("show-chats").ariaExpanded = String(state.drawer === "chats");
  $("show-trace").ariaExpanded = String(narrow.matches ? state.drawer === "trace" : !state.isTraceFolded);
}

// Stop has a place of its own, so that a second click on Send cannot land on it.
function drawComposer() {
  const draft = drafts.get(messageDraft()) ?? "";
  if ($("input").value !== draft) $("input").value = draft;
  $("input").placeholder = steerable() && state.about.store ? "Add to what the agent is doing" : "Send a message";
  $("send").disabled = !draft.trim() || Boolean(steerable() && !state.about.store);
  $("stop").hidden = !openRuns().some(isLive);
  patch($("problem"), state.problem);
}

function draw() {
  drawHeader();
  drawComposer();
  const listed = [...chats()];
  patch($("chats"), listed.length ? listed.map(chatButton) : h("p.note", "None yet."));
  $("older").hidden = !canListMore();
  const before = $("scroll").scrollHeight;
  patch($("thread"), threadView());
  if ($("scroll").scrollHeight !== before) followEnd();
  patch($("trace"), traceView(tracedRun()));
}

function followEnd() {
  if (isAtEnd) $("scroll").scrollTop = $("scroll").scrollHeight;
}

// The address says which chat is open, so Back, a reload and a pasted link all work.

function go(chat) {
  if (chat !== state.chat) history.pushState(null, "", chat ? `#${encodeURIComponent(chat)}` : location.pathname);
  openAddress();
}

function openAddress() {
  const chat = new URLSearchParams(`id=${location.hash.slice(1).replace(/[+&]/g, encodeURIComponent)}`).get("id");
  Object.assign(state, { chat, selected: null, problem: "", drawer: null });
  isAtEnd = true;
  draw(); // now: the next key belongs to this chat's draft
  followEnd();
  sync().catch(() => {}); // the next poll says so
}

function newChat() {
  go("");
  $("input").focus();
}

// The server

async function poll() {
  try {
    const about = await get("about");
    if (about.loads > state.about.loads) reloadedAt = new Date();
    if (about.loads !== state.about.loads || connection.word === "not connected") recovered();
    state.about = about;
    connection = connectionTo(about);
    $("login").close();
    redraw();
    await sync();
  } catch (failure) {
    connection = { word: failure.status ? failure.message : "not connected", tone: "failed" };
    if (failure.status === 401) askForToken();
  }
  redraw();
}

function connectionTo({ load_error, channel_error }) {
  if (load_error) return { word: "did not load", tone: "failed" };
  if (channel_error) return { word: "a channel failed", tone: "failed" };
  return { word: reloadedAt ? `reloaded ${reloadedAt.toLocaleTimeString()}` : "connected", tone: "done" };
}

// The server is back, or has loaded the agent again, so what failed for want of that may work now.
function recovered() {
  forgetLists();
  state.problem = "";
  for (const run of state.runs.values()) {
    if ([0, 503].includes(run.problem?.status)) run.problem = null;
  }
}

function askForToken() {
  connection.word = "needs a token";
  patch($("login-problem"), sessionStorage.token && "That token was not accepted.");
  if (!$("login").open) $("login").showModal();
}

// The mouse and the keyboard

function submit(event) {
  event.preventDefault();
  isAtEnd = true;
  send();
  $("input").focus();
}

function toggleTrace() {
  if (narrow.matches) state.drawer = state.drawer === "trace" ? null : "trace";
  else state.isTraceFolded = !state.isTraceFolded;
  redraw();
}

function setDrawer(drawer) {
  state.drawer = drawer;
  redraw();
}

function onEscape(event) {
  if (narrow.matches && state.drawer) setDrawer(null);
  else if (!event.target.closest(".ask")) stop();
}

document.onkeydown = (event) => {
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  const ids = [...chats().keys()];
  const step = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const next = step && ids[ids.indexOf(state.chat) + step];
  if (event.key === "Escape") onEscape(event);
  else if (event.altKey && !event.ctrlKey && event.code === "KeyN") newChat();
  else if (next) go(next);
  else return;
  event.preventDefault();
};

// The second click of a double click may land on a button that the first one moved there.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("main button, aside button, dialog button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });

$("composer").onsubmit = submit;
$("input").oninput = () => {
  drafts.set(messageDraft(), $("input").value);
  drawComposer();
};
$("input").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
};
$("stop").onclick = stop;
$("new").onclick = newChat;
$("older").onclick = () => listMore().catch(() => {});
$("show-trace").onclick = toggleTrace;
$("show-chats").onclick = () => setDrawer(state.drawer === "chats" ? null : "chats");
$("shade").onclick = () => setDrawer(null);
$("scroll").onscroll = ({ target }) => {
  isAtEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 60;
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = $("token").value.trim();
  poll();
};
$("theme").onclick = () => {
  const isDark = localStorage.theme ? localStorage.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.style.colorScheme = localStorage.theme = isDark ? "light" : "dark";
};
narrow.onchange = () => setDrawer(null);
new ResizeObserver(followEnd).observe($("scroll"));
changes.addEventListener("draw", draw);
addEventListener("hashchange", openAddress);

document.documentElement.style.colorScheme = localStorage.theme ?? "";
openAddress();
$("input").focus();
for (let waited = Infinity; ; waited += BUSY_POLL_MS) {
  if (!document.hidden && !$("login").open) {
    if (waited >= IDLE_POLL_MS || openRuns().some((run) => run.isBusy)) { // a fork shows up only in the list
      waited = 0;
      await poll();
    } else if (openRuns().some(isLive)) {
      await loadOpenRuns().catch(() => {});
    }
  }
  await new Promise((resolve) => setTimeout(resolve, BUSY_POLL_MS));
}
