import { follow, refresh } from "./connection.js";
import { drawRow } from "./row.js";
import { el, fill, KINDS, place } from "./words.js";

const PAGE = 100;
const HOLD_MS = 1500;
const NEEDS = {
  alert: ["See first", "An alert that no one has acknowledged"],
  handled: ["Being handled", "Acknowledged, snoozed or ruled out"],
  unknown: ["Risk unknown", "Stale or too little data"],
  quiet: ["No alert", "Highest risk first"],
  out_of_scope: ["Out of scope", "Under 18 or on ECMO"],
  left: ["Left", "In the last 96 h"],
};
const NO_UNIT = " ";
const [unit, search, needs, list, empty, more, news] = ["unit", "search", "needs", "rows", "empty", "more", "news"].map(
  (id) => document.getElementById(id),
);

// The unit and the group are in the URL, so that a display can be bookmarked. A search may name a patient, and is not.
const view = new URLSearchParams(location.search);
const nodes = new Map();
let limit = PAGE;
let touched = -Infinity;
let ordered = -Infinity;
let announced = null;

function change(name, value) {
  if (value) view.set(name, value);
  else view.delete(name);
  history.replaceState(null, "", `?${view}`);
  limit = PAGE;
  ordered = -Infinity;
  refresh();
}

function path() {
  const query = new URLSearchParams({ limit, search: search.value });
  if (view.has("unit")) query.set("unit", view.get("unit"));
  if (view.get("need") in NEEDS) query.set("need", view.get("need"));
  return `patients?${query}`;
}

function show(answer) {
  document.title = `${answer.needs.alert ? `(${answer.needs.alert}) ` : ""}Ward board · ardswatch`;
  sessionStorage.setItem("board", `./?${view}`);
  showUnits(answer.units);
  showNeeds(answer.needs);
  showRows(answer);
  announce(answer.patients);
  more.hidden = answer.patients.length >= answer.total;
  more.firstChild.textContent = `The first ${answer.patients.length} of ${answer.total.toLocaleString()} patients.`;
  empty.hidden = answer.total > 0;
  const filtered = search.value || view.size;
  empty.textContent = filtered ? "No patient matches." : "No patient is being followed. They appear here as data arrives.";
}

function showUnits(units) {
  if (document.activeElement === unit && unit.length) return; // its list may be open
  const chosen = view.get("unit") ?? "";
  const counts = new Map(Object.entries(units).map(([name, alerts]) => [name || NO_UNIT, alerts]));
  if (chosen && !counts.has(chosen)) counts.set(chosen, 0);
  fill(unit, [...counts], () => [
    el("option", { value: "" }, "All units"),
    [...counts].map(([name, alerts]) =>
      el("option", { value: name }, `${name.trim() || "No unit"}${alerts ? ` (${alerts} to see)` : ""}`),
    ),
  ]);
  unit.value = chosen;
}

function showNeeds(counts) {
  if (!needs.children.length) {
    for (const [need, [title]] of Object.entries(NEEDS)) {
      const onclick = () => change("need", view.get("need") === need ? "" : need);
      needs.append(el(`button.${need}`, { type: "button", value: need, onclick }, el("b"), title));
    }
  }
  for (const button of needs.children) {
    const [count, chosen] = [counts[button.value], view.get("need") === button.value];
    button.firstChild.textContent = count.toLocaleString();
    button.ariaPressed = chosen;
    button.classList.toggle("none", !count);
    button.hidden = !count && !chosen && ["out_of_scope", "left"].includes(button.value);
  }
}

function showRows({ patients, now, threshold }) {
  list.classList.toggle("long", patients.length > PAGE);
  const wanted = new Map();
  for (const patient of patients) {
    const { id, need } = patient;
    if (!wanted.has(need)) wanted.set(need, nodes.get(need) ?? heading(need));
    wanted.set(id, drawRow(nodes.get(id), patient, now, threshold));
  }
  // Rows keep their places for a moment under a moving pointer, so that a click opens the patient that was meant.
  const time = performance.now();
  if (time - touched < HOLD_MS && time - ordered < 3 * HOLD_MS) return;
  ordered = time;
  const focused = document.activeElement;
  for (const [key, node] of nodes) if (!wanted.has(key)) node.remove();
  nodes.clear();
  let next = list.firstChild;
  for (const [key, node] of wanted) {
    nodes.set(key, node);
    if (node === next) next = next.nextSibling;
    else if (node === next?.nextSibling) next = (next.remove(), node.nextSibling); // one row has moved down
    else list.insertBefore(node, next);
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function heading(need) {
  const [title, meaning] = NEEDS[need];
  return el("div.group", { role: "row" }, el("span", { role: "cell" }, el("h2", title), el("span.soft", meaning)));
}

function announce(patients) {
  const calling = patients.filter((patient) => patient.need === "alert" && !patient.latest.replay);
  const fresh = announced ? calling.filter((patient) => !announced.has(patient.alerts[0].id)) : [];
  announced = new Set(calling.map((patient) => patient.alerts[0].id));
  const words = fresh.slice(0, 3).map(({ latest, alerts }) => `${KINDS[alerts[0].kind]}, ${place(latest) || latest.patient}.`);
  if (words.length) news.textContent = words.join(" ");
}

unit.onchange = () => change("unit", unit.value);
search.oninput = () => change("search", "");
more.lastElementChild.onclick = () => {
  limit = Math.min(4 * limit, 20_000);
  ordered = -Infinity;
  refresh();
};
list.onpointermove = list.onpointerdown = () => (touched = performance.now());
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("select, dialog")) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    const links = [...list.querySelectorAll("a")];
    links[Math.max(0, links.indexOf(document.activeElement) + step)]?.focus();
  } else if (event.key === "/" && event.target !== search) search.focus();
  else return;
  event.preventDefault();
};

follow(path, show);
