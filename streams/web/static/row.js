// One patient's row of the board.

import { ageOf, alertChip, CRITERIA, el, fill, hasEased, HOUR_MS, nowOf, percent, place, reasonOf, replayTag } from "./words.js";
import { isUnsupported, reviewWords, riskOf, sentence, stateMark, STATUSES, valueWords } from "./words.js";

const SVG = "http://www.w3.org/2000/svg";
const [WIDTH, HEIGHT] = [96, 34];
const LOWEST_RISK = 0.002;
const OLD_VALUE_MS = 6 * HOUR_MS;
const OLD_RATIO_MS = 24 * HOUR_MS;

export function drawRow(row, patient, now, threshold) {
  const { latest, alerts, need, status, review, trend } = patient;
  row ??= el("div", { role: "row" }, CELLS.map((name) => el(`div.${name}`, { role: "cell" })));
  const blind = status === "stale" || status === "insufficient_data";
  const classes = `row ${need} ${alerts[0]?.priority ?? ""} ${blind ? "blind" : ""} ${latest.severity ? "hypoxaemic" : ""}`;
  if (row.className !== classes) row.className = classes;

  const nowMs = nowOf(patient, now);
  const [bed, why, oxygen, risk, criteria, age] = row.children;
  const since = alerts.length ? ageOf(alerts[0].time, nowMs) : null;
  const values = recentValues(patient, nowMs);
  const dataAge = patient.data_time ? ageOf(patient.data_time, nowMs) : "none";
  fill(bed, [latest.unit, latest.bed], () => bedCell(patient));
  fill(why, [alerts, patient.drivers, status, review, since, latest.severity], () => whyCell(patient, since));
  fill(oxygen, values, () => oxygenCell(values));
  fill(risk, [riskOf(patient), trend], () => riskCell(patient, threshold));
  fill(criteria, latest.criteria, () => Object.keys(CRITERIA).map((name) => stateMark(name, latest.criteria[name])));
  fill(age, [dataAge, latest.replay], () => [el("span", dataAge), latest.replay && replayTag()]);
  return row;
}

const CELLS = ["bed", "why", "oxygen", "risk", "criteria", "age"];

function bedCell({ id, latest: { unit, bed, patient, authority } }) {
  const link = el(bed ? "a" : "a.unplaced", { href: `patient#${id}` }, bed ? place({ unit, bed }) : patient);
  const under = bed ? patient : [unit, "bed not known"].filter(Boolean).join(" · ");
  return [link, el("small", { title: `${patient} ${authority}` }, under)];
}

function whyCell({ alerts, drivers, status, review, latest }, since) {
  const [first] = alerts;
  const chips = el("div.chips", alerts.map((alert) => alertChip(alert)));
  let reason = null;
  if (status !== "ok") {
    chips.append(el("span.chip.blank", STATUSES[status][0]));
    reason = STATUSES[status][1];
  }
  if (first) {
    chips.append(el("small", `${since} ago`));
    if (hasEased(first, latest)) chips.append(el("small.review", `now ${latest.severity ?? "above the limit"}`));
    if (first.acknowledged) chips.append(el("small.review", "✓ acknowledged"));
    reason = first.kind === "early_warning" && drivers.length ? sentence(drivers.slice(0, 2).join("; ")) : reasonOf(first);
  } else if (latest.severity && status === "ok") {
    reason = `Meets the oxygenation criterion (${latest.severity}).`;
  }
  if (review) chips.append(el("small.review", reviewWords(review)));
  return [chips, reason && el("p", { title: reason }, reason)];
}

function recentValues({ values, latest }, nowMs) {
  const recent = (names, limitMs) =>
    values.filter(({ variable, time }) => names.includes(variable) && nowMs - Date.parse(time) <= limitMs);
  const [ratio] = recent(["pf", "sf"], OLD_RATIO_MS);
  const [spo2] = recent(["spo2"], OLD_VALUE_MS);
  const lead = ratio ?? spo2;
  const others = recent(ratio ? ["spo2", "fio2", "peep"] : ["resp_rate", "fio2", "peep"], OLD_VALUE_MS);
  const age = ratio && `${ageOf(ratio.time, nowMs)} ago${isUnsupported(ratio, latest) ? ", no PEEP ≥ 5" : ""}`;
  return { lead: lead && valueWords(lead), age, others: others.map(valueWords) };
}

function oxygenCell({ lead, age, others }) {
  return [el("div", el("b", lead ?? "–"), age && el("small", ` ${age}`)), el("small", others.join(" · "))];
}

function riskCell(patient, threshold) {
  const risk = riskOf(patient);
  if (risk === null) return [el("b.words", { ariaLabel: "no forecast" }, patient.need === "left" ? "–" : "unknown")];
  const figure = risk === "met" ? el("b.words", "criterion met") : el("b", percent(risk), arrow(patient.trend, risk, threshold));
  return [figure, sparkline(patient.trend, threshold)];
}

/** Against about three hours ago, and only for a change that matters. */
function arrow(trend, risk, threshold) {
  const before = trend.slice(0, -6).findLast((value) => value !== null);
  if (before === undefined || Math.abs(risk - before) < Math.max(threshold, before) / 4) return null;
  const [sign, word] = risk > before ? ["↑", "rising"] : ["↓", "falling"];
  return el("span.arrow", { role: "img", ariaLabel: word }, sign);
}

/** Every row has the same scale, a logarithmic one so that small risks still show their course. */
function sparkline(trend, threshold) {
  const y = (risk) => (HEIGHT - 3 - Math.max(0, 1 - Math.log(risk) / Math.log(LOWEST_RISK)) * (HEIGHT - 6)).toFixed(1);
  const x = (at) => (2 + (at * (WIDTH - 6)) / (trend.length - 1)).toFixed(1);
  const points = trend.flatMap((risk, at) => (risk === null ? [] : [`${x(at)} ${y(risk)}`]));
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  svg.ariaHidden = true;
  const paths = { threshold: `M0 ${y(threshold)}H${WIDTH}`, line: `M${points.join("L")}`, now: `M${points.at(-1)}h0` };
  for (const [name, outline] of points.length ? Object.entries(paths) : []) {
    const path = svg.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("class", name);
    path.setAttribute("d", outline);
  }
  return svg;
}
