// How records are worded, and the few helpers that build pages. Text only ever goes in as text.

export const HOUR_MS = 3600_000;
export const KINDS = {
  ards: "Possible ARDS",
  oxygenation: "Hypoxaemia",
  early_warning: "Early warning",
  ventilation: "Ventilation",
};
export const MARKS = { high: "!!!", medium: "!!", low: "!" };
export const REVIEWS = { snooze: "Snoozed", cardiac_cause: "Cardiac cause", not_ards: "Not ARDS", ards: "ARDS confirmed" };
export const STATES = { met: ["✓", "met"], not_met: ["✕", "not met"], unknown: ["?", "unknown"] };
export const CRITERIA = {
  timing: "Onset within 7 days",
  oxygenation: "Low oxygenation on support",
  imaging: "Opacities in both lungs",
  origin: "Not of cardiac cause",
};
export const STATUSES = {
  stale: ["Data is stale", "Too little recent data: the risk is unknown."],
  insufficient_data: ["Too little data", "Not enough is measured: the risk is unknown."],
  out_of_scope: ["Out of scope", "Under 18 or on ECMO: no forecast is made."],
  discharged: ["Discharged", "No longer followed."],
  merged: ["Merged", "The record is now part of another patient's."],
  expired: ["No data", "Silent for so long that the service no longer follows the patient."],
};
const LABELS = { pf: "P/F", sf: "S/F", fio2: "FiO₂", peep: "PEEP", spo2: "SpO₂", resp_rate: "RR" };

/** `el("p.soft", { title }, "text", child)`. Children that are null or false are left out. */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat().filter(Boolean));
  return node;
}

const shown = new WeakMap();

/** Rebuild a node's content only if `basis` has changed. */
export function fill(node, basis, build) {
  const key = JSON.stringify(basis);
  if (shown.get(node) === key) return;
  shown.set(node, key);
  patch(node, build());
}

/** Give a node these children, keeping those that are the same already, so that no update eats a click or the focus. */
export function patch(node, children) {
  const fresh = children.flat().filter(Boolean);
  while (node.childNodes.length > fresh.length) node.lastChild.remove();
  fresh.forEach((child, at) => {
    const old = node.childNodes[at];
    if (!old) node.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.tagName === "ARTICLE" && old.cloneNode().isEqualNode(child.cloneNode())) patch(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
}

const formatter = (options) => {
  const format = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...options });
  return (time) => format.format(new Date(time));
};
export const clock = formatter({ second: "2-digit" });
export const hour = formatter({});
export const moment = formatter({ day: "numeric", month: "short" });

export function span(ms) {
  const minutes = Math.max(0, Math.floor(ms / 60_000));
  if (minutes < 1) return "< 1 min";
  if (minutes < 100) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / 1440)} d`;
}

/** Replayed data has a clock of its own. */
export const nowOf = (patient, now) => Date.parse(patient.latest.replay ? patient.latest.time : now);
export const ageOf = (time, nowMs) => span(nowMs - Date.parse(time));
export const percent = (risk) => (risk < 0.001 ? "< 0.1%" : `${(risk * 100).toFixed(risk < 0.0995 ? 1 : 0)}%`);
export const place = ({ unit, bed }) => [unit, bed].filter(Boolean).join(" ");
/** Halves round as they do in an alert's sentence. */
export const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" }).format;
export const valueWords = ({ variable, value }) =>
  `${LABELS[variable]} ${variable === "fio2" ? value.toFixed(2) : whole(value)}${variable === "spo2" ? "%" : ""}`;
export const reviewWords = ({ kind, user, until }) =>
  `${REVIEWS[kind]}${user === "local" ? "" : ` by ${user}`}, until ${kind === "snooze" ? hour(until) : moment(until)}`;

/** The risk that may be shown: a number, "met" when nothing is left to forecast, or null. */
export function riskOf({ status, latest }) {
  if (status !== "ok" || latest.fused_risk === null) return null;
  return latest.risk === 1 ? "met" : latest.fused_risk;
}

/** An alert keeps the worst grade of its episode, which the latest value may have left behind. */
export const hasEased = (alert, latest) => Boolean(alert.severity) && alert.severity !== latest.severity;

/** A low ratio that does not count, because the patient was not on the support that the definition asks for. */
export const isUnsupported = (ratio, latest) => ratio.value <= 300 && latest.criteria.oxygenation === "not_met";

export function alertChip(alert, calm = alert.acknowledged || alert.silenced) {
  const grade = alert.severity && alert.severity !== "ungraded" ? `, ${alert.severity}` : "";
  const mark = el("b", { role: "img", ariaLabel: `${alert.priority} priority:` }, MARKS[alert.priority]);
  return el(`span.chip.${alert.priority}${calm ? ".calm" : ""}`, mark, KINDS[alert.kind] + grade);
}

/** An alert's sentence without the title that its chip already gives. */
export function reasonOf({ kind, summary }) {
  const colon = summary.indexOf(": ");
  const rest = (kind === "early_warning" && !/^Early warning/.test(summary)) || colon < 0 ? summary : summary.slice(colon + 2);
  return sentence(rest);
}

export const sentence = (text) => (/^[a-z][a-z ]/.test(text) ? text[0].toUpperCase() + text.slice(1) : text);

export function stateMark(name, state) {
  const words = `${CRITERIA[name]}: ${STATES[state][1]}`;
  return el(`span.state.${state}.${name}`, { role: "img", title: words, ariaLabel: words }, STATES[state][0]);
}

export const replayTag = () => el("span.tag", { title: "Old data, shown by its own clock. It pages no one." }, "replay");
