// The patient's course: strips that share one time axis and one cursor.

import { el, HOUR_MS, hour, KINDS, MARKS, moment, percent, whole } from "./words.js";

const STRIPS = [
  { names: ["risk"], titles: ["Risk in 12 h"], height: 170, words: percent },
  { names: ["pf", "sf"], titles: ["● P/F", "┄ S/F"], height: 150, range: [50, 400], limits: [100, 200, 300] },
  { names: ["fio2"], titles: ["FiO₂"], range: [0.2, 1], words: (value) => value.toFixed(2), stepped: true },
  { names: ["peep"], titles: ["PEEP"], range: [0, 15], stepped: true },
  { names: ["spo2"], titles: ["SpO₂ %"], range: [88, 100] },
  { names: ["resp_rate"], titles: ["Resp. rate"], range: [10, 30] },
  { names: ["heart_rate"], titles: ["Heart rate"], range: [60, 120] },
  { names: ["map"], titles: ["MAP"], range: [60, 100] },
  { names: ["temperature"], titles: ["Temp. °C"], range: [36, 39], words: (value) => value.toFixed(1) },
];
const BREAK_AFTER_MS = 6 * HOUR_MS;
const AXIS_HEIGHT = 24;
const { fontFamily } = getComputedStyle(document.body);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const day = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });

export class Charts {
  #course = { series: {}, met: [], alerts: [], onsets: [], threshold: 0, from: 0, to: 1 };
  #plots = [];
  #thresholdWords = el("small");

  constructor(container, momentNode) {
    for (const strip of STRIPS) {
      const readouts = strip.titles.map(() => el("b"));
      const frame = el("div.plot", { role: "img" });
      const label = el("div.label", strip.titles.map((title, at) => el("div", el("small", title), readouts[at])));
      if (strip === STRIPS[0]) label.append(this.#thresholdWords);
      container.append(el("div.strip", label, frame));
      const plot = new uPlot(this.#options(strip, readouts, momentNode), [[], ...strip.names.map(() => [])], frame);
      this.#plots.push({ strip, plot, frame });
      new ResizeObserver(() => plot.setSize({ width: frame.clientWidth, height: plot.height })).observe(frame);
    }
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#plots.forEach(({ plot }) => plot.redraw());
  }

  show({ risks, measurements, alerts, onsets, threshold, from, to }) {
    const series = { risk: risks.map((past) => [Date.parse(past.time), past.risk === 1 ? null : past.fused_risk]) };
    for (const [name, { times, values }] of Object.entries(measurements)) {
      series[name] = times.map((time, at) => [Date.parse(time), values[at]]);
    }
    const met = [];
    risks.forEach((past, at) => {
      if (past.risk !== 1) return;
      if (risks[at - 1]?.risk !== 1) met.push([Date.parse(past.time)]);
      met.at(-1)[1] = risks[at + 1] ? Date.parse(risks[at + 1].time) - 1 : to;
    });
    this.#course = { series, met, alerts, onsets: onsets.map(Date.parse), threshold, from, to };
    this.#thresholdWords.textContent = `┄ threshold ${percent(threshold)}`;
    for (const { strip, plot, frame } of this.#plots) {
      const tables = strip.names.map((name) => columns(series[name], name !== "pf"));
      const seen = series[strip.names[0]].filter(([time, value]) => time >= from && value !== null).map(([, value]) => value);
      const words = strip.words ?? whole;
      const extent = seen.length ? `from ${words(Math.min(...seen))} to ${words(Math.max(...seen))}` : "no values";
      frame.ariaLabel = `${strip.titles[0]}: ${extent}`;
      plot.setData(tables.length > 1 ? uPlot.join(tables) : tables[0]);
    }
  }

  #options(strip, readouts, momentNode) {
    const isFirst = strip === STRIPS[0];
    const hasAxis = isFirst || strip === STRIPS.at(-1);
    const words = strip.words ?? whole;
    const axis = { stroke: () => colour("soft"), font: `12px ${fontFamily}`, ticks: { show: false } };
    const grid = { stroke: () => colour("grid"), width: 1 };
    const line = (name) => ({
      stroke: () => colour(name === "sf" ? "soft" : "line"),
      width: name === "sf" ? 1.25 : 1.75,
      dash: name === "sf" ? [4, 3] : [],
      paths: strip.stepped ? uPlot.paths.stepped({ align: 1 }) : undefined,
      points: { show: name !== "sf", size: name === "pf" ? 8 : 3.5, width: 0, fill: () => colour("line") },
    });
    const readOut = (plot) => {
      const pointed = plot.cursor.left >= 0;
      const time = pointed ? plot.posToVal(plot.cursor.left, "x") : this.#course.to;
      strip.names.forEach((name, at) => {
        const [taken, value] = this.#course.series[name]?.findLast(([each]) => each <= time) ?? [];
        const isMet = name === "risk" && this.#course.met.some(([from, to]) => from <= time && time <= to);
        const holds = value != null && time - taken <= (name === "pf" ? 4 : 1) * BREAK_AFTER_MS;
        readouts[at].textContent = isMet ? "met" : holds ? words(value) : "–";
      });
      if (isFirst) momentNode.textContent = `Values at ${moment(time)}`;
    };
    return {
      ms: 1,
      width: 600,
      height: (strip.height ?? 62) + (hasAxis ? AXIS_HEIGHT : 0),
      padding: [isFirst ? 24 : 8, 14, hasAxis ? 0 : 8, 0],
      legend: { show: false },
      cursor: { sync: { key: "course" }, y: false, points: { show: false }, drag: { x: false, y: false } },
      scales: {
        x: { range: () => [this.#course.from, this.#course.to] },
        y: { range: (_, least, most) => this.#range(strip, least, most) },
      },
      axes: [
        { ...axis, grid, size: hasAxis ? AXIS_HEIGHT : 0, space: 70, values: (_, times) => (hasAxis ? times.map(tickWords) : []) },
        {
          ...axis,
          grid,
          size: 44,
          values: (_, ticks) => ticks.map((tick) => (isFirst ? `${Math.round(tick * 1000) / 10}%` : words(tick))),
          splits: isFirst ? undefined : (_, __, least, most) => strip.limits ?? [least, most],
        },
      ],
      series: [{}, ...strip.names.map(line)],
      hooks: { drawAxes: [(plot) => this.#backdrop(plot, strip)], draw: [readOut], setCursor: [readOut] },
    };
  }

  #range({ range }, least, most) {
    if (!range) return [0, Math.min(1, Math.max(2.5 * this.#course.threshold, 1.15 * (most ?? 0)))];
    return [Math.min(range[0], least ?? Infinity), Math.max(range[1], most ?? -Infinity)];
  }

  /** Onsets run through every strip. The risk's also has the threshold, the alerts, and where the criterion was met. */
  #backdrop(plot, strip) {
    const isRisk = strip === STRIPS[0];
    const { ctx, bbox } = plot;
    const { met, alerts, onsets, threshold, from, to } = this.#course;
    const dot = devicePixelRatio;
    const x = (time) => plot.valToPos(Math.max(from, time), "x", true);
    const rule = (name, dash, ...corners) => {
      ctx.strokeStyle = ctx.fillStyle = colour(name);
      ctx.setLineDash(dash.map((length) => length * dot));
      ctx.stroke(new Path2D(`M${corners.join(" ")}`));
    };
    ctx.save();
    Object.assign(ctx, { font: `${12 * dot}px ${fontFamily}`, lineWidth: 1.25 * dot, textAlign: "left", textBaseline: "top" });
    for (const [start, end] of isRisk ? met.filter(([, end]) => end >= from) : []) {
      ctx.fillStyle = colour("high-wash");
      ctx.fillRect(x(start), bbox.top, Math.max(2 * dot, x(end) - x(start)), bbox.height);
      ctx.fillStyle = colour("high-text");
      if (x(end) - x(start) > 90 * dot) ctx.fillText("criterion met", x(start) + 6 * dot, bbox.top + 6 * dot);
    }
    for (const onset of onsets.filter((time) => from <= time && time <= to)) {
      rule("high-text", [], x(onset), bbox.top, x(onset), bbox.top + bbox.height);
      const side = x(onset) > bbox.left + 50 * dot ? -36 : 5;
      if (strip.limits) ctx.fillText("onset", x(onset) + side * dot, bbox.top);
    }
    if (isRisk) {
      const y = plot.valToPos(threshold, "y", true);
      rule("soft", [5, 4], bbox.left, y, bbox.left + bbox.width, y);
      let free = ctx.canvas.width;
      for (const { time, kind, phase, priority } of alerts) {
        if (!["start", "escalate"].includes(phase) || Date.parse(time) < from) continue;
        const at = x(Date.parse(time));
        ctx.fillStyle = colour(priority);
        ctx.fill(new Path2D(`M${at} ${bbox.top}l${-5 * dot} ${-8 * dot}h${10 * dot}z`));
        const text = `${MARKS[priority]} ${KINDS[kind]}`;
        const width = ctx.measureText(text).width;
        const left = Math.min(at - 5 * dot, free - width);
        if (left + width < at) continue; // newer alerts have taken the room
        ctx.fillStyle = colour("ink");
        ctx.fillText(text, left, 2 * dot);
        free = left - 8 * dot;
      }
    }
    ctx.restore();
  }
}

/** A line stops where nothing was measured for hours. */
function columns(points, breaks) {
  const [times, values] = [[], []];
  for (const [time, value] of points) {
    if (breaks && time - times.at(-1) > BREAK_AFTER_MS) times.push(time - 1), values.push(null);
    times.push(time), values.push(value);
  }
  return [times, values];
}

const tickWords = (time) => (hour(time) === hour(new Date(2000, 0)) ? day.format(time) : hour(time));
