// What is wrong now, what is silenced, and how much of either an operator has had.

import { acceptances, filterBy } from "./history.js";
import { actions, ask, badge, button, byId, clock, count, counted, element, note, showList, showRows } from "./parts.js";

const LISTED = 200;
// EEMUA 191: one alarm in ten minutes is acceptable, and ten are a flood.
const FLOOD = 10;

function showHistoryOf({ key, source }) {
  filterBy({ key, source, output: "", since: "", until: "" });
  byId("alerts-panel").scrollIntoView();
}

function alarmEntry(alarm, isFinding) {
  const post = (what) => () => ask(`v1/alarms/${encodeURIComponent(alarm.id)}/${what}`, "POST");
  const state = !alarm.active ? `cleared: ${alarm.why}` : alarm.silenced ? `silenced: ${alarm.silenced}` : alarm.acknowledged ? "acknowledged" : null;
  const tally = note();
  const more = actions(
    ...(isFinding && alarm.alert ? acceptances(alarm.alert, alarm.key) : []),
    alarm.active ? button("Clear by hand", post("clear")) : null,
    button("History", () => showHistoryOf(alarm)),
  );
  more.hidden = true;
  const made = element(
    "article",
    `alarm ${alarm.active && !alarm.silenced ? alarm.severity : "quiet"}${alarm.acknowledged ? "" : " unseen"}`,
    element("h3", "", badge(alarm.severity, alarm.severity), element("span", "key", alarm.key ?? alarm.source), alarm.output, note("since ", clock(alarm.since)), tally),
    element("p", "message", alarm.message),
    state && element("p", "note state", state),
    actions(
      alarm.acknowledged ? null : button("Acknowledge", post("ack")),
      alarm.silenced ? null : button("Silence", () => offerSilence({ key: alarm.key, source: alarm.source, output: alarm.key ? "" : alarm.output })),
      button(isFinding ? "Accept or clear" : "More", () => (more.hidden = !more.hidden)),
    ),
    more,
  );
  made.refresh = (now) => (tally.textContent = `${now.source} · ${counted(now.count, "alert")}`);
  return made;
}

function offerSilence(fields) {
  const form = byId("silence-form");
  form.reset();
  for (const [name, value] of Object.entries(fields)) form.elements[name].value = value ?? "";
  byId("silence-trouble").textContent = "";
  byId("silence-dialog").showModal();
}

async function submitSilence(event) {
  event.preventDefault();
  const order = Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value));
  try {
    await ask("v1/silences", "POST", { ...order, from: order.from && new Date(order.from).toISOString() });
    byId("silence-dialog").close();
    document.dispatchEvent(new Event("acted"));
  } catch (error) {
    byId("silence-trouble").textContent = error.message;
  }
}

function silenceEntry({ id, key, source, output, from, until, reason }) {
  const whom = element("span", "key", [key, source, output].filter(Boolean).join(" · "));
  const end = button("End", () => ask(`v1/silences/${encodeURIComponent(id)}`, "DELETE"));
  return element("article", "", element("h3", "", whom, note(clock(from), " to ", clock(until)), end), element("p", "message", reason));
}

export async function showAlarms(sources) {
  const [alarms, silences] = await Promise.all([ask(`v1/alarms?limit=${LISTED}`), ask("v1/silences")]);
  const isFinding = (alarm) => sources[alarm.source]?.mode === "monitor";
  const look = (alarm) => [alarm.active, alarm.acknowledged, alarm.silenced, alarm.severity, alarm.message, isFinding(alarm)];
  showList(byId("alarms"), alarms, (alarm) => alarmEntry(alarm, isFinding(alarm)), look);
  showList(byId("silences"), silences, silenceEntry);
  const active = Object.values(sources).reduce((sum, source) => sum + (source.active_alarms ?? 0), 0);
  byId("alarm-count").textContent = `${count(active)} active${alarms.length === LISTED ? `; the first ${LISTED} are listed` : ""}`;
  byId("ack-all").hidden = alarms.every((alarm) => alarm.acknowledged);
  document.title = active ? `(${count(active)}) ettflow` : "ettflow";
}

export async function showLoad() {
  const load = await ask("v1/alarms/load");
  const verdict = load.last_10_minutes >= FLOOD ? "bad" : load.last_10_minutes > 1 ? "warning" : "good";
  byId("rate").replaceChildren(
    badge(verdict, `${counted(load.last_10_minutes, "alarm")} in the last 10 minutes`),
    note(` ${count(load.last_hour)} in the last hour, and ${count(load.last_day)} in the last day`),
  );
  const named = (row) => element("span", "key", row.key ?? "", note(` ${row.source}`));
  showRows(byId("noisiest"), load.noisiest.map((row) => [named(row), count(row.alarms), count(row.alerts)]));
}

byId("ack-all").append(button("Acknowledge all", () => ask("v1/alarms/ack", "POST")));
byId("new-silence").append(button("Plan one", () => offerSilence({})));
byId("silence-form").onsubmit = submitSilence;
byId("silence-cancel").onclick = () => byId("silence-dialog").close();
