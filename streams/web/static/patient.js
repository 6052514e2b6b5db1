import { Charts } from "./charts.js";
import { follow, get, refresh, Refusal, request } from "./connection.js";
import { ageOf, alertChip, CRITERIA, el, fill, HOUR_MS, moment, nowOf, patch, percent, place, reasonOf } from "./words.js";
import { hasEased, isUnsupported, replayTag, REVIEWS, reviewWords, riskOf, sentence, stateMark, STATUSES, valueWords } from "./words.js";

const SPANS_H = [12, 24, 48, 96];
const PHASES = { start: "started", escalate: "raised again", end: "ended", withdraw: "withdrawn" };
const node = (id) => document.getElementById(id);
const base = `patients/${encodeURIComponent(location.hash.slice(1))}`;
let charts, full, past, pastOf, loading, fading;
let spanH = 48;

function show(answer) {
  full = answer;
  const { patient, may_act: mayAct } = full;
  const nowMs = nowOf(patient, full.now);
  document.querySelector("main").hidden = false;
  document.title = `${place(patient.latest) || "Patient"} · ardswatch`;
  for (const [id, parts] of Object.entries({ who, alerts: openAlerts, why, criteria, review })) patch(node(id), parts(nowMs));
  node("actions").disabled = !mayAct;
  const studies = ["film", "report"].map((source) => full.studies.find((study) => study.source === source));
  fill(node("imaging"), studies, () => (node("imaging").replaceChildren(), imaging(...studies)));
  loadPast().then(() => (showCourse(), patch(node("alerts"), openAlerts(nowOf(full.patient, full.now)))));
}

function who(nowMs) {
  const { latest, data_time: dataTime } = full.patient;
  const facts = [
    full.age !== null && `${Math.floor(full.age)} y`,
    full.male !== null && (full.male ? "male" : "female"),
    full.admitted && `admitted ${ageOf(full.admitted, nowMs)} ago`,
    dataTime ? `data ${ageOf(dataTime, nowMs)} old` : "no data",
  ];
  const identity = `${latest.patient}${latest.authority ? ` (${latest.authority})` : ""}`;
  return [
    el("b", [place(latest), identity].filter(Boolean).join(" · ")),
    el("small", facts.filter(Boolean).join(" · ")),
    latest.replay && replayTag(),
  ];
}

function openAlerts(nowMs) {
  const { alerts, status, latest } = full.patient;
  const cards = alerts.map((alert) => {
    const told = past?.alerts.find(({ id }) => id === alert.id);
    const eased = hasEased(alert, latest) && `now ${latest.severity ?? "above the limit"}`;
    const marks = [`${ageOf(alert.time, nowMs)} ago`, eased, alert.silenced && "silenced"].filter(Boolean);
    const button = el("button.main", { type: "button", disabled: !full.may_act }, "Acknowledge");
    Object.assign(button.dataset, { kind: "acknowledge", alert: alert.id });
    return el(
      `article.card.${alert.priority}${alert.acknowledged || alert.silenced ? ".calm" : ""}`,
      el(
        "div",
        el("div.chips", alertChip(alert), el("small", marks.join(" · "))),
        el("p", reasonOf(alert)),
        (told?.evidence.notes ?? []).map((note) => el("p.soft.small", note)),
      ),
      alert.acknowledged ? el("b.done", "✓ Acknowledged") : button,
    );
  });
  if (status === "ok") return cards;
  return [...cards, el("article.card.blind", el("div", el("span.chip.blank", STATUSES[status][0]), el("p", STATUSES[status][1])))];
}

function why() {
  const { patient, drivers, threshold } = full;
  const { latest } = patient;
  const risk = riskOf(patient);
  if (risk === null) return [el("p.figure", el("b", "Unknown"), "There is no forecast for this patient now.")];
  if (risk === "met") return [el("p.figure", el("b", "Met"), "The oxygenation criterion is met, so nothing is left to forecast.")];
  const strongest = Math.max(...drivers.map((driver) => driver.contribution));
  const raising = drivers.filter((driver) => driver.contribution > 0);
  return [
    el("p.figure", el("b", percent(risk)), `risk of meeting the oxygenation criterion within 12 h. A warning starts at ${percent(threshold)}.`),
    raising.length > 0 && el("p.soft.small", "What raises it most:"),
    el("ul", raising.map(({ text, contribution }) => el("li", el("meter", { value: contribution / strongest, ariaHidden: true }), sentence(text)))),
    percent(risk) !== percent(latest.risk) && el("p.small", `Chest imaging raised it from ${percent(latest.risk)}.`),
    latest.risk_sf !== null && el("p.small", `Risk of an S/F of 315 or less: ${percent(latest.risk_sf)}.`),
  ];
}

function criteria(nowMs) {
  const { latest, values, review: verdict } = full.patient;
  const ratio = values.find(({ variable }) => variable === "pf" || variable === "sf");
  const [study] = full.studies;
  const grade = latest.severity ? `, ${latest.severity}` : ratio && isUnsupported(ratio, latest) ? ", no PEEP ≥ 5" : "";
  node("criteria").classList.toggle("hypoxaemic", Boolean(latest.severity));
  const details = {
    timing: latest.onset ? `Last onset ${moment(latest.onset)}` : "No onset so far",
    oxygenation: ratio
      ? `${valueWords(ratio)}${grade}, ${ageOf(ratio.time, nowMs)} ago`
      : "No P/F that can be judged",
    imaging: study ? `Last ${study.source} ${ageOf(study.time, nowMs)} ago` : "No film or report",
    origin: latest.criteria.origin === "unknown" || !verdict ? "Only a clinician can tell" : REVIEWS[verdict.kind],
  };
  return Object.entries(CRITERIA).map(([name, title]) =>
    el("div", el("dt", stateMark(name, latest.criteria[name]), title), el("dd.soft.small", details[name])),
  );
}

function review() {
  if (!full.patient.review) return [];
  const button = el("button", { type: "button", disabled: !full.may_act }, "Undo");
  button.dataset.kind = "clear";
  return [el("b", reviewWords(full.patient.review)), button];
}

function imaging(film, report) {
  if (!film && !report) return [el("p.soft", "No film or report has been received, so the lungs are unknown.")];
  const finding = report && (report.bilateral >= 0.75 ? "present" : report.bilateral > 0.25 ? "uncertain" : "absent");
  return [
    report && [
      el("p", el("b", `Report: bilateral opacities ${finding}`), el("small", ` ${moment(report.time)}`)),
      report.evidence && el("blockquote", report.evidence),
      report.cardiac_hint && el("p.small", `Points to a cardiac cause: “${report.cardiac_hint}”`),
    ],
    film && [
      el("p", el("b", `Film model: ${percent(film.bilateral)} bilateral`), el("small", ` ${moment(film.time)}`)),
      film.picture && el("div.films", picture(film, "plain", "The lungs"), picture(film, "heatmap", "Where the model looked")),
      film.picture && el("p.soft.small", "Too small for diagnosis: read the film in your viewer."),
    ],
  ].flat();
}

function picture(film, view, caption) {
  const figure = el("figure", el("figcaption.soft.small", caption));
  request(`${base}/films/${encodeURIComponent(film.picture)}?view=${view}`, { timeoutMs: 30_000 })
    .then(async (answer) => {
      const src = URL.createObjectURL(await answer.blob());
      figure.prepend(el("img", { src, alt: caption, onload: () => URL.revokeObjectURL(src) }));
    })
    .catch(() => figure.append(el("p.small", "The picture is not available.")));
  return figure;
}

/** Fetch the history again when the patient has a new record. If that fails, the next update tries again. */
async function loadPast() {
  const basis = JSON.stringify([full.patient.latest.time, full.patient.values, full.patient.alerts.map(({ id }) => id)]);
  if (basis === pastOf || loading) return;
  loading = true;
  try {
    const [risks, measurements, { alerts }] = await Promise.all(
      ["risks", "measurements", "alerts"].map((part) => get(`${base}/${part}`)),
    );
    [past, pastOf] = [{ risks, measurements, alerts }, full.troubles.includes("loading") ? null : basis];
  } catch {
    past = pastOf = null;
  } finally {
    loading = false;
  }
}

function showCourse() {
  for (const button of node("spans").children) button.ariaPressed = Number(button.value) === spanH;
  node("charts").classList.toggle("missing", !past);
  if (!past) {
    node("moment").textContent = "The history is not available yet.";
    return;
  }
  const { patient, onsets, threshold } = full;
  const to = patient.need === "left" ? Date.parse(patient.latest.time) : nowOf(patient, full.now);
  const start = Date.parse(past.risks[0]?.time ?? patient.latest.time);
  const from = Math.max(to - spanH * HOUR_MS, Math.min(start - HOUR_MS / 2, to - 6 * HOUR_MS));
  charts ??= new Charts(node("charts"), node("moment"));
  charts.show({ ...past, onsets, threshold, from, to });
  fill(node("history"), past.alerts.map(({ id }) => id), () =>
    past.alerts.length ? past.alerts.map(historyItem) : [el("li.soft", "None.")],
  );
}

function historyItem(alert) {
  const marks = [PHASES[alert.phase], alert.silenced && "silenced", alert.replay && "replay"].filter(Boolean);
  const what = el("span", alertChip(alert, true), el("small", ` ${marks.join(" · ")}`));
  return el("li", el("time.soft", moment(alert.time)), what, el("span", reasonOf(alert)));
}

function tell(text, failed) {
  Object.assign(node("outcome"), { textContent: text, className: failed ? "failed" : "" });
  clearTimeout(fading);
  if (!failed) fading = setTimeout(() => (node("outcome").textContent = ""), 4000);
}

async function act({ kind, alert, minutes }) {
  tell("Saving…");
  try {
    await request(`${base}/actions`, { body: { kind, alert, minutes: minutes && Number(minutes) }, timeoutMs: 15_000 });
    tell("Saved.");
  } catch (error) {
    tell(`NOT SAVED: ${error instanceof Refusal ? error.message : "the server did not answer; try again"}.`, true);
  }
  setTimeout(refresh, 250);
}

node("back").href = sessionStorage.getItem("board") ?? "./";
node("spans").append(
  ...SPANS_H.map((hours) => el("button", { type: "button", value: hours, onclick: () => ((spanH = hours), showCourse()) }, `${hours} h`)),
);
document.addEventListener("click", ({ target }) => target.dataset.kind && act(target.dataset));
document.addEventListener("keydown", ({ key }) => key === "Escape" && node("back").click());
window.onhashchange = () => location.reload();

follow(() => base, show);
