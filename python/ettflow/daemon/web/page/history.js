// The alerts, and the dead letters.

import { actions, ask, badge, button, byId, clock, element, note, pathOf, showList, span } from "./parts.js";

const LISTED = 100;

function facts(record) {
  const shown = (value) => [value].flat().join(", ");
  const known = Object.entries(record).filter(([, value]) => value != null && shown(value) !== "");
  return element("dl", "", ...known.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", shown(value))]));
}

/** An entry of a list, whose details are built when it is first opened. */
function entry(sign, about, time, message, details) {
  const summary = element("summary", "", sign, note(about), clock(time), element("span", "message", message));
  const made = element("details", "", summary);
  made.addEventListener("toggle", () => made.append(element("div", "more", ...details())), { once: true });
  return made;
}

/** The ways to accept a finding. */
export function acceptances(id, key) {
  const accept = (label, whom) => button(label, () => ask(`v1/alerts/${encodeURIComponent(id)}/accept?for=${whom}`, "POST"));
  return key === null ? [accept("Accept as normal", "all")] : [accept("Accept for this key", "key"), accept("Accept for all", "all")];
}

export const undoing = (id) => button("Undo", () => ask(`v1/alerts/${encodeURIComponent(id)}/undo`, "POST"));

function choices({ id, key, kind, output, data, ruling }) {
  if (ruling) return [note(ruling), undoing(id)];
  if (kind !== "anomaly") return [];
  const reject = () => ask(`v1/alerts/${encodeURIComponent(id)}/reject`, "POST");
  const isMuted = output === "changed" && !data.fact.startsWith('[["value"');
  return [...acceptances(id, key), isMuted ? button("Reject: report it every time", reject) : null];
}

function alertEntry(alert) {
  const offered = actions(...choices(alert));
  const made = entry(badge(alert.kind, alert.output), alert.source, alert.time, alert.message, () => {
    if (alert.kind === "rule") return [facts(alert.data)];
    const { path, state, score, gap, fact, ...rest } = alert.data;
    return [pathOf(path), facts({ ...rest, gap: gap && span(gap), score: score?.toFixed(1) }), offered];
  });
  made.refresh = (now) => {
    if (now.ruling !== alert.ruling) offered.replaceChildren(...actions(...choices((alert = now))).children);
  };
  return made;
}

function letterEntry(letter) {
  const about = [letter.topic || letter.stream, letter.source].filter(Boolean).join(" in ");
  const replay = (pressed) => ask(`v1/dead-letters/${letter.id}/replay`, "POST").then(() => pressed.replaceWith(note("Replayed")));
  return entry(badge("bad", letter.reason.replace("_", " ")), about, letter.time, letter.detail, () => [
    element("pre", "", letter.payload.slice(0, 4000)),
    actions(button("Replay", replay)),
  ]);
}

/** What the history is filtered by. A search reads through it, so later polls ask only for what is new. */
let search = { query: new URLSearchParams(), found: [], after: null };

export function filterBy(fields) {
  const form = byId("filter");
  for (const [name, value] of Object.entries(fields)) form.elements[name].value = value ?? "";
  const given = [...new FormData(form)].filter(([, value]) => value);
  const asSent = ([name, value]) => [name, form.elements[name].type === "datetime-local" ? new Date(value).toISOString() : value];
  search = { query: new URLSearchParams(given.map(asSent)), found: [], after: null };
  byId("alerts").replaceChildren();
  document.dispatchEvent(new Event("acted"));
}

async function lookFor(own) {
  const latest = await ask(`v1/alerts?limit=${own.query.size ? 1 : LISTED}`);
  if (!own.query.size) return latest;
  const fresh = await ask(`v1/alerts?${own.query}&limit=${LISTED}${own.after ? `&after=${own.after}` : ""}`);
  own.found = [...own.found, ...fresh.filter(({ id }) => !own.found.some((known) => known.id === id))].slice(-LISTED);
  own.after = own.after && fresh.length === LISTED ? fresh.at(-1).id : latest[0]?.id;
  return own.found;
}

export async function showHistory(sources) {
  const own = search;
  const [alerts, letters] = await Promise.all([lookFor(own), ask(`v1/dead-letters?limit=${LISTED}`)]);
  const rulings = new Map(Object.values(sources).flatMap((source) => source.rulings ?? []).map((ruled) => [ruled.alert, ruled.ruling]));
  if (own === search) showList(byId("alerts"), alerts.map((alert) => ({ ...alert, ruling: rulings.get(alert.id) })).reverse(), alertEntry);
  showList(byId("letters"), letters.reverse(), letterEntry);
  byId("replay").hidden = !letters.length;
  showList(byId("source-names"), Object.keys(sources).map((id) => ({ id })), ({ id }) => element("option", "", id));
}

byId("filter").onsubmit = (event) => {
  event.preventDefault();
  filterBy({});
};
byId("filter").onreset = () => setTimeout(filterBy, 0, {});
byId("replay").append(button("Replay all", () => ask("v1/dead-letters/replay", "POST")));
