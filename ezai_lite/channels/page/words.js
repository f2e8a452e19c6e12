// Numbers, times, arguments and states, as a person reads them.

export const count = (n) => n.toLocaleString("en");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export function usd(cost) {
  if (cost == null) return "unpriced";
  if (cost === 0 || cost >= 1) return `$${cost.toFixed(2)}`;
  return `$${cost.toFixed(cost < 0.001 ? 5 : 4)}`;
}

// How long a step took.
export function duration(seconds) {
  if (seconds < 0.0005) return "<1 ms";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(2)} s`;
  return elapsed(seconds);
}

// A clock that is still going.
export function elapsed(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  if (whole < 120) return `${whole} s`;
  if (whole < 7200) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${count(Math.round(whole / 3600))} h`;
}

export const now = () => Date.now() / 1000;

export function when(time) {
  const style = now() - time < 12 * 3600 ? { timeStyle: "short" } : { month: "short", day: "numeric" };
  return new Date(time * 1000).toLocaleString([], style);
}

// Someone approves what this shows, so invisible characters are spelled out.
export function show(value, indent) {
  return JSON.stringify(value, null, indent).replace(/\p{Cf}/gu, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);
}

// The same, as JSON that can be read back.
export function editable(value) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, 2).replace(/\p{Cf}/gu, (char) => char.split("").map(escape).join(""));
}

// JSON whose long integers keep every digit.
export function parse(text) {
  return JSON.parse(text, (_, value, raw) => {
    const isRounded = raw && typeof value === "number" && Math.abs(value) >= 2 ** 53;
    return isRounded ? JSON.rawJSON(raw.source) : value;
  });
}

export function briefly(args) {
  if (typeof args === "string") return args.slice(0, 200);
  const pairs = Object.entries(args).map(([name, value]) => `${name}=${show(value)}`);
  return pairs.join(" ").slice(0, 200);
}

const STOPS = { limit: "stopped at a limit", deadline: "out of time", superseded: "replaced" };

// A run's state: a word, and the tone that colours it.
export function stateOf(run) {
  if (run.stream) return { word: "running", tone: "running" };
  if (run.status === "dead") return { word: "interrupted", tone: "paused" };
  if (run.status === "stopped") return { word: STOPS[run.stop_reason] ?? "stopped", tone: "stopped" };
  return { word: run.status, tone: run.status };
}
