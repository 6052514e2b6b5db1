// Asks the server again and again, signs the user in, and says loudly when what is shown is no longer current.

import { clock, el, fill } from "./words.js";

const TIMEOUT_MS = 6000;
const TROUBLES = {
  kafka_unreachable: "NOT CURRENT. The service cannot reach Kafka, so no new data is being scored.",
  scoring_behind: "NOT CURRENT. Scoring has stopped or is over a minute behind the incoming data.",
  board_behind: "NOT CURRENT. This board is over a minute behind the scores.",
  delivery_behind: "PAGING IS DELAYED. Alerts are not reaching the system that pages staff.",
  loading: "Loading. Patients who have been quiet for a while may not be shown yet.",
};
const [banner, session] = ["banner", "session"].map((id) => document.getElementById(id));

// The token lives as long as some tab of this origin does. A cookie would also go to other ports of the host.
const tabs = new BroadcastChannel("token");
const token = () => sessionStorage.getItem("token");
let wake = () => {};
tabs.onmessage = ({ data }) => {
  if (data.signOut) signOut();
  else if (data.wanted && token()) tabs.postMessage({ token: token() });
  else if (data.token && !token()) signIn(data.token);
};
if (!token()) tabs.postMessage({ wanted: true });

function signIn(value) {
  sessionStorage.setItem("token", value);
  wake();
}

function signOut() {
  sessionStorage.removeItem("token");
  location.reload();
}

export class Refusal extends Error {
  constructor(status, detail) {
    super(typeof detail === "string" ? detail : `the server answered ${status}`);
    this.status = status;
  }
}

export async function request(path, { body, timeoutMs = TIMEOUT_MS } = {}) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  if (body) headers["Content-Type"] = "application/json";
  const answer = await fetch(`api/v1/${path}`, { headers, signal: AbortSignal.timeout(timeoutMs), ...sending });
  if (!answer.ok) throw new Refusal(answer.status, (await answer.json().catch(() => ({}))).detail);
  return answer;
}

export const get = async (path) => (await request(path)).json();

/** Ask now, not at the next turn. */
export const refresh = () => wake();

/** Give `show` the answer for `path()` about once a second, for as long as the page is open. */
export async function follow(path, show) {
  let heard = null;
  document.addEventListener("visibilitychange", refresh);
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    const [started, tried] = [performance.now(), token()];
    let answer;
    try {
      const asked = path();
      answer = await get(asked);
      if (asked === path()) show(answer);
      heard = answer.now;
      showSession(answer);
    } catch (error) {
      if (answer) reportError(error); // a page that cannot draw an answer is not current either
      if (error.status !== 401) showFailure(error, heard);
      else if (tried === token()) askForToken();
    }
    const pause = Math.min(4000, Math.max(1000, 5 * (performance.now() - started)));
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pause))]);
  }
}

function setState(state, messages) {
  document.body.dataset.state = state;
  fill(banner, messages, () => messages.map((text) => el("p", text)));
}

function showSession({ troubles, user, now }) {
  const messages = troubles.map((name) => TROUBLES[name] ?? name);
  const stopped = messages.some((text) => text.startsWith("NOT CURRENT"));
  setState(stopped ? "stopped" : messages.length ? "notice" : "live", messages);
  if (stopped) document.title = "NOT CURRENT · ardswatch";
  document.querySelector("dialog")?.remove();
  fill(session, [user, stopped, token()], () => [
    el("span.link", stopped ? "■ Not current" : "● Live"),
    el("time"),
    user !== "local" && el("span", user),
    token() && el("button", { type: "button", onclick: () => (tabs.postMessage({ signOut: true }), signOut()) }, "Sign out"),
  ]);
  session.querySelector("time").textContent = clock(now);
}

function showFailure(error, heard) {
  document.title = "NOT CURRENT · ardswatch";
  fill(session, "lost", () => [el("span.link", "■ Not current")]);
  const cause = error instanceof Refusal && error.status < 502 ? `NOT CURRENT: ${error.message}.` : "CONNECTION LOST.";
  const since = heard ? ` What you see is from ${clock(heard)}, and new alerts are not shown.` : "";
  setState("stopped", [`${cause}${since}`]);
}

function askForToken() {
  const refused = Boolean(token());
  sessionStorage.removeItem("token");
  document.title = "Sign in · ardswatch";
  setState("signed-out", []);
  if (!document.querySelector("dialog")) {
    const field = el("input", { type: "password", required: true, autocomplete: "current-password", pattern: "[ -~]+" });
    const onsubmit = (event) => {
      event.preventDefault();
      signIn(field.value.trim());
      field.value = "";
    };
    const form = el("form", { onsubmit }, el("h2", "Sign in to ardswatch"), el("label", "Access token", field));
    form.append(el("p", { role: "alert" }), el("button.main", "Sign in"));
    document.body.append(el("dialog", { open: true }, form));
    field.focus();
  }
  if (refused) document.querySelector("dialog p").textContent = "That token is not valid.";
}
