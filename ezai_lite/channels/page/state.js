// All that the page knows. Views read it; whoever changes it calls `redraw`.

const SETTLE_MS = 600; // longer than a double click

export const state = {
  about: {},
  runs: new Map(), // by id; see `newRun`
  chat: "", // the one that is open. A new chat has no id until its first message
  selected: null, // the id of the run in the trace, if not the chat's last
  hasOlder: false, // whether the store has more runs than are listed
  budgets: [],
  problem: "", // why the last message was not sent
  unfolded: new Set(),
  drawer: null, // "chats" or "trace", where the screen has no room for them beside the chat
  isTraceFolded: false, // where it has room
  isSettling: false,
};

// A run has the fields that the server lists, then those of `/page/run` once it is `loaded`, and these.
export function newRun(fields) {
  const run = {
    messages: [],
    calls: {},
    pending: [],
    spans: [],
    turns: 0,
    loaded: -1, // the version whose steps we have
    stream: null, // an AbortController, while its events come to this page
    replies: new Map(), // by turn: what the stream has brought, until the store has it too
    results: new Map(), // the same for calls, by id
    steers: [], // messages that were added while it ran
    decided: new Set(), // pending ids that the server has taken a decision on
    isUnsent: false, // the server has not taken it yet
    isBusy: false, // a request to change it is under way
    problem: null, // why the last such request failed
    ...fields,
  };
  state.runs.set(run.run_id, run);
  return run;
}

export const isLive = (run) => Boolean(run.stream) || run.status === "running";

// Each chat's runs, oldest first. The chat that was last added to comes first.
export function chats() {
  const newestFirst = [...state.runs.values()].sort((a, b) => b.started_at - a.started_at);
  const byChat = Map.groupBy(newestFirst, (run) => run.chat);
  byChat.forEach((runs) => runs.reverse());
  return byChat;
}

export const openRuns = () => chats().get(state.chat) ?? [];
export const tracedRun = () => openRuns().find((run) => run.run_id === state.selected) ?? openRuns().at(-1);

// What is typed is kept under the name of its place, so it outlives redraws, other chats and reloads.
export const drafts = new Map(JSON.parse(sessionStorage.drafts ?? "[]"));
// The text of replies that were still being written when the page was reloaded, by run.
export const cutReplies = new Map(JSON.parse(sessionStorage.cutReplies ?? "[]"));

addEventListener("pagehide", () => {
  for (const run of state.runs.values()) {
    const last = [...run.replies.values()].at(-1);
    if (last?.content && last.turn > run.turns) cutReplies.set(run.run_id, last);
    else if (run.loaded >= 0) cutReplies.delete(run.run_id);
  }
  sessionStorage.drafts = JSON.stringify([...drafts].filter(([, text]) => text));
  sessionStorage.cutReplies = JSON.stringify([...cutReplies]);
});

// The properties of a field whose text is the draft `name`.
export function drafted(name) {
  const oninput = (event) => {
    drafts.set(name, event.target.value);
    redraw();
  };
  return { key: name, value: drafts.get(name) ?? "", oninput };
}

export const changes = new EventTarget();
let frame = 0;

export function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    changes.dispatchEvent(new Event("draw"));
  });
}

// An action moves things on the page. Until they have settled, no button that acts can be pressed.
let settling;
export function settle() {
  state.isSettling = true;
  clearTimeout(settling);
  settling = setTimeout(() => {
    state.isSettling = false;
    redraw();
  }, SETTLE_MS);
  changes.dispatchEvent(new Event("draw")); // now: the next click may come before the next frame
}
