// The live page: the daemon's health, and the polls that keep all parts up to date.

import { showAlarms, showLoad } from "./alarms.js";
import { showHistory } from "./history.js";
import { showModels, showSources } from "./models.js";
import { ask, badge, button, byId, count, element, note, showList, showRows, span, tell } from "./parts.js";

const POLL_MS = 1000;
const LOAD_POLL_MS = 5000;
const RATE_OVER_POLLS = 5;

const earlier = [];

function showStreams(status) {
  const now = Date.parse(status.time) / 1000;
  earlier.push({ now, streams: status.streams });
  const then = earlier.length > RATE_OVER_POLLS ? earlier.shift() : earlier[0];
  const rows = Object.entries(status.streams).map(([name, stream]) => {
    const rate = Math.max(stream.events - then.streams[name]?.events, 0) / (now - then.now);
    const heard = stream.last_event_seconds !== undefined;
    return [
      name,
      count(stream.events),
      Number.isFinite(rate) ? count(+rate.toFixed(rate < 10 ? 1 : 0)) : "–",
      heard ? span(stream.stream_lag_seconds) : "–",
      heard ? `${span(Math.max(now - stream.last_event_seconds, 0))} ago` : "–",
    ];
  });
  showRows(byId("streams"), rows);
}

function sinkRow({ id, type, fault, sink_set_aside: setAside }) {
  const url = `v1/sinks/${encodeURIComponent(id)}/set-aside`;
  const aside = setAside ? [Object.assign(element("a", "", count(setAside)), { href: url }), " ", button("Send again", () => ask(`${url}/resend`, "POST"))] : ["0"];
  const cells = [[id, note(` ${type}`)], [], [], [], aside, [badge(fault ? "bad" : "good", fault ? "failing" : "ok")]];
  const row = element("tr", fault ? "failing" : "", ...cells.map((cell) => element("td", "", ...cell)));
  row.refresh = (sink) => [sink.sink_delivered, sink.outbox_depth, sink.sink_missed].forEach((figure, place) => (row.cells[place + 1].textContent = count(figure)));
  return row;
}

function showHealth({ faults, sinks = {}, warnings = [], missing_fields: missing = [] }) {
  const failing = Object.entries(sinks).flatMap(([name, { fault }]) => (fault ? [`sink ${name}: ${fault}`] : []));
  const lines = { faults: [...faults, ...failing], warnings: [...missing.map((field) => field.message), ...warnings] };
  const [kind, text] =
    faults.length ? ["bad", "not ready"]
    : failing.length ? ["bad", "a sink is failing"]
    : missing.length ? ["warning", "a field is missing"]
    : ["good", "running"];
  Object.assign(byId("health"), { className: `badge ${kind}`, textContent: text });
  for (const [id, all] of Object.entries(lines)) Object.assign(byId(id), { hidden: !all.length, textContent: all.join(" · ") });
}

async function showFigures() {
  try {
    const status = await ask("v1/status");
    showHealth(status);
    showStreams(status);
    const sinks = Object.entries(status.sinks).map(([id, sink]) => ({ id, ...sink }));
    showList(byId("sinks"), sinks, sinkRow, (sink) => [sink.type, !sink.fault, sink.sink_set_aside]);
    showSources(status.sources);
    await Promise.all([showAlarms(status.sources), showHistory(status.sources)]);
    document.body.classList.remove("stale");
  } catch (error) {
    showHealth({ faults: [`The daemon does not answer: ${error.message}`] });
    document.body.classList.add("stale");
  }
}

/** Again after a while, or at once when the user has done something. */
async function poll(show, every) {
  for (;;) {
    const rested = new AbortController();
    const acted = new Promise((resume) => document.addEventListener("acted", resume, { signal: rested.signal }));
    if (!document.hidden) await Promise.allSettled([show()]);
    await Promise.race([acted, new Promise((resume) => setTimeout(resume, every))]);
    rested.abort();
  }
}

byId("trouble-close").onclick = () => tell(null);

await showFigures();
poll(showFigures, POLL_MS);
poll(showModels, POLL_MS);
poll(showLoad, LOAD_POLL_MS);
