// Each detector and set of rules: its picture, its keys, and the changes to its model.

import { undoing } from "./history.js";
import { actions, ask, badge, button, byId, clock, count, counted, element, note, pathOf, showList } from "./parts.js";

const RULINGS_LISTED = 10;
const DIFFERENCES_LISTED = 50;

/** Each source's card, by name. */
const cards = new Map();

export function showSources(sources) {
  for (const [name, card] of cards) {
    if (sources[name]?.type !== card.type) {
      card.article.remove();
      cards.delete(name);
    }
  }
  for (const [name, source] of Object.entries(sources)) {
    if (!cards.has(name)) cards.set(name, newCard(name, source.type));
    const { mode, about, changes, rulings, revising } = cards.get(name);
    mode.textContent = source.mode ?? "rules";
    mode.className = `badge ${source.mode ?? ""}`;
    const live = source.type === "rules" ? counted(source.partial_matches, "partial match", "es") : counted(source.live_keys, "live key");
    const until = source.learning_until && `learning until ${clock(source.learning_until).textContent}`;
    const rests = source.rests_in?.length && `finds no stall in ${source.rests_in.join(", ")}`;
    about.textContent = [source.streams.join(", "), live, counted(source.alerts, "alert"), until, rests].filter(Boolean).join(" · ");
    changes.replaceChildren(...(source.changes ?? []).map(changeItem));
    showList(rulings, (source.rulings ?? []).map((ruled) => ({ ...ruled, id: ruled.alert })).slice(-RULINGS_LISTED).reverse(), rulingItem);
    if (revising) showList(revising, [source], () => relearning(cards.get(name), source), () => [source.mode, source.relearning]);
  }
}

function changeItem({ key, by, since, runs, message }) {
  const whose = [by, key].filter((name) => name != null).map((name) => `${name}: `);
  return element("li", "", element("span", "badge anomaly", "muted"), " ", ...whose, message, element("span", "note", ` ${counted(runs, "time")} since `, clock(since)));
}

function rulingItem({ alert, ruling, for: whom, message }) {
  return element("li", "", badge("good", whom === "key" ? `${ruling} for its key` : ruling), " ", message, " ", undoing(alert));
}

/** A button that shows under itself what differs between the model and another version. */
function differing(card, version, place) {
  return button("What differs", async () => {
    const rows = await ask(`${card.url}/diff?version=${version}`);
    const lines = rows.length ? rows.slice(0, DIFFERENCES_LISTED).map((row) => row.message) : ["Nothing."];
    if (rows.length > lines.length) lines.push(`And ${count(rows.length - lines.length)} more.`);
    place.replaceChildren(...lines.map((line) => element("li", "", line)));
  });
}

function relearning(card, { mode, relearning: under }) {
  const url = `${card.url}/relearn`;
  if (under) {
    const differences = element("ul", "differences");
    const state = note(...(under.until ? ["Learning again until ", clock(under.until)] : ["Learning again, from its next event"]));
    return element("div", "", actions(state, differing(card, "next", differences), button("Stop", () => ask(url, "DELETE"))), differences);
  }
  if (mode !== "monitor") return element("div");
  const span = Object.assign(element("input", "short"), { value: "1d", ariaLabel: "How long to learn again" });
  return actions(button("Learn again for", () => ask(url, "POST", { for: span.value })), span);
}

function keptItem(card, { version, replaced, why }) {
  const differences = element("ul", "differences");
  const about = note(`Version ${version}`, ...(replaced ? [", until ", clock(replaced), `: ${why}`] : []));
  const back = button("Go back", () => ask(`${card.url}/restore`, "POST", { version }));
  return element("div", "", actions(about, differing(card, version, differences), back), differences);
}

async function showKept(card) {
  const kept = (await ask(`${card.url}/models`)).map((each) => ({ ...each, id: each.version })).reverse();
  showList(card.kept, kept, (each) => keptItem(card, each), () => kept[0].version);
}

function newCard(name, type) {
  const card = { type, mode: element("span"), about: element("span", "note"), changes: element("ul", "changes"), rulings: element("ul", "rulings"), found: [] };
  const heading = element("h3", "", name, card.mode, card.about);
  card.article = element("article", "", heading, card.changes, card.rulings);
  card.article.dataset.source = name;
  if (type === "detector") {
    card.url = `v1/detectors/${encodeURIComponent(name)}`;
    heading.append(Object.assign(element("a", "", "Model file"), { href: `${card.url}/model` }));
    card.article.append((card.revising = element("div")), (card.kept = element("div")), (card.figure = element("figure")));
  }
  byId("sources").append(card.article);
  return card;
}

async function showGraph(card) {
  const svg = await ask(`${card.url}/graph`).catch((error) => {
    if (!card.svg) card.figure.replaceChildren(note(error.message));
    throw error;
  });
  if (svg !== card.svg) {
    card.svg = svg;
    card.figure.replaceChildren(new DOMParser().parseFromString(svg, "image/svg+xml").documentElement);
    for (const name of card.figure.querySelectorAll("title")) name.remove(); // Graphviz's own names
  }
  for (const state of card.figure.querySelectorAll(".state")) {
    state.classList.toggle("found", soughtKey !== null && card.found.includes(state.id));
  }
}

let soughtKey = null;

async function showKey() {
  const key = soughtKey;
  byId("lookup").hidden = key === null;
  if (key === null) return;
  const detectors = [...cards].filter(([, card]) => card.url);
  const articles = detectors.map(async ([name, card]) => {
    const { tokens, path } = await ask(`${card.url}/key?${new URLSearchParams({ key })}`);
    card.found = tokens.map((token) => `state-${token.state}`);
    const where = tokens.length ? `now at ${tokens.map((token) => token.symbol).join(", ")}` : "no token";
    const history = path.length ? pathOf(path) : element("p", "note", "No recent event.");
    return element("article", "", element("h3", "", name, element("span", "note", where)), history);
  });
  const found = await Promise.all(articles);
  if (key !== soughtKey) return;
  byId("lookup-key").textContent = key;
  byId("lookup-found").replaceChildren(...found);
}

/** These wait for the engine, so they poll apart from the figures, which say why it may be busy. */
export async function showModels() {
  await Promise.allSettled([showKey()]);
  await Promise.allSettled([...cards.values()].filter((card) => card.url).flatMap((card) => [showKept(card), showGraph(card)]));
}

function lookUp(key) {
  soughtKey = key;
  showModels();
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  lookUp(event.target.key.value);
};
byId("lookup-close").onclick = () => lookUp(null);
