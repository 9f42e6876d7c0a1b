// The live page. Text from devices only ever enters it as text nodes, through `element`.

const POLL_MS = 1000;
const LISTED = 100;
const RATE_OVER_POLLS = 5;

const byId = (id) => document.getElementById(id);
const count = (number) => (number ?? 0).toLocaleString("en");
const counted = (number, noun, plural = "s") => `${count(number)} ${noun}${number === 1 ? "" : plural}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child != null));
  return made;
}

async function ask(path, method = "GET") {
  // Without the user and password that the page's own address may have, which fetch refuses.
  const url = new URL(path, location.origin + location.pathname);
  const answer = await fetch(url, { method, signal: AbortSignal.timeout(30_000) });
  if (!answer.ok) throw new Error((await answer.json()).error);
  return answer.headers.get("Content-Type").includes("json") ? answer.json() : answer.text();
}

function span(seconds) {
  const size = Math.abs(seconds);
  if (size < 1) return `${Math.round(seconds * 1000)} ms`;
  if (size < 120) return `${seconds.toFixed(size < 10 ? 1 : 0)} s`;
  if (size < 7200) return `${Math.round(seconds / 60)} min`;
  return size < 172_800 ? `${Math.round(seconds / 3600)} h` : `${count(Math.round(seconds / 86_400))} d`;
}

function clock(iso) {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  const shown = element("time", "", today ? date.toLocaleTimeString() : date.toLocaleString());
  shown.dateTime = shown.title = iso;
  return shown;
}

function action(label, done, path) {
  const button = element("button", "", label);
  const outcome = element("span", "note");
  button.onclick = async () => {
    button.disabled = true;
    try {
      await ask(path, "POST");
      button.textContent = done;
      outcome.textContent = "";
    } catch (error) {
      button.disabled = false;
      outcome.textContent = ` ${error.message}`;
    }
  };
  return element("div", "", button, outcome);
}

function pathOf(stops) {
  const items = stops.map((stop, place) => {
    const gap = place ? `+${span((Date.parse(stop.time) - Date.parse(stops[place - 1].time)) / 1000)}` : clock(stop.time).textContent;
    const repeats = stop.count > 1 ? ` ×${stop.count}` : null;
    return element("li", "", element("span", "stop", stop.symbol, repeats, element("small", "", gap)));
  });
  return element("ol", "path", ...items);
}

function facts(record) {
  const shown = (value) => [value].flat().join(", ");
  const known = Object.entries(record).filter(([, value]) => value != null && shown(value) !== "");
  return element("dl", "", ...known.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", shown(value))]));
}

/** An entry of a list, whose details are built when it is first opened. */
function entry(badge, about, time, message, details) {
  const summary = element("summary", "", badge, element("span", "note", about), clock(time), element("span", "message", message));
  const made = element("details", "", summary);
  made.addEventListener("toggle", () => made.append(element("div", "more", ...details())), { once: true });
  return made;
}

function alertEntry(alert) {
  return entry(element("span", `badge ${alert.kind}`, alert.output), alert.source, alert.time, alert.message, () => {
    if (alert.kind === "rule") return [facts(alert.data)];
    const { path, state, score, gap, fact, ...rest } = alert.data;
    const url = `v1/alerts/${encodeURIComponent(alert.id)}`;
    const isMuted = alert.output === "changed" && !fact.startsWith('[["value"');
    return [
      pathOf(path),
      facts({ ...rest, gap: gap && span(gap), score: score?.toFixed(1) }),
      alert.kind === "anomaly" ? action("Accept as normal", "Accepted", `${url}/accept`) : null,
      isMuted ? action("Reject: report it every time", "Rejected", `${url}/reject`) : null,
    ];
  });
}

function letterEntry(letter) {
  const about = [letter.topic || letter.stream, letter.source].filter(Boolean).join(" in ");
  return entry(element("span", "badge bad", letter.reason.replace("_", " ")), about, letter.time, letter.detail, () => [
    element("pre", "", letter.payload.slice(0, 4000)),
    action("Replay", "Replayed", `v1/dead-letters/${letter.id}/replay`),
  ]);
}

/** Shows the newest first. Entries stay in place, so that one being read does not close or move away. */
function showList(list, records, build) {
  const shown = new Set([...list.children].map((child) => child.dataset.id));
  const listed = new Set(records.map((record) => String(record.id)));
  for (const record of records.filter(({ id }) => !shown.has(String(id)))) {
    list.prepend(build(record));
    list.firstChild.dataset.id = record.id;
  }
  for (const child of [...list.children]) {
    if (!listed.has(child.dataset.id) && !child.open) child.remove();
  }
}

function showRows(body, rows) {
  body.replaceChildren(...rows.map((cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)))));
}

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

/** Each sink's button, by name. It outlasts the rows, so that a click is not lost to a poll. */
const resends = new Map();

function setAside(name, sink) {
  if (!sink.sink_set_aside) return "0";
  if (!resends.has(name)) {
    const onclick = () => ask(`v1/sinks/${encodeURIComponent(name)}/set-aside/resend`, "POST").catch((error) => showHealth([error.message]));
    resends.set(name, Object.assign(element("button", "", "Send again"), { onclick }));
  }
  const list = Object.assign(element("a", "", count(sink.sink_set_aside)), { href: `v1/sinks/${encodeURIComponent(name)}/set-aside` });
  return element("span", "", list, " ", resends.get(name));
}

function showSinks(sinks) {
  const rows = Object.entries(sinks).map(([name, sink]) => [
    element("span", "", name, element("span", "note", ` ${sink.type}`)),
    count(sink.sink_delivered),
    count(sink.outbox_depth),
    count(sink.sink_missed),
    setAside(name, sink),
    element("span", `badge ${sink.fault ? "bad" : "good"}`, sink.fault ? "failing" : "ok"),
  ]);
  showRows(byId("sinks"), rows);
}

/** Each source's card, by name. */
const cards = new Map();

function showSources(sources) {
  for (const [name, card] of cards) {
    if (sources[name]?.type !== card.type) {
      card.article.remove();
      cards.delete(name);
    }
  }
  for (const [name, source] of Object.entries(sources)) {
    if (!cards.has(name)) cards.set(name, newCard(name, source.type));
    const { mode, about, changes } = cards.get(name);
    mode.textContent = source.mode ?? "rules";
    mode.className = `badge ${source.mode ?? ""}`;
    const live = source.type === "rules" ? counted(source.partial_matches, "partial match", "es") : counted(source.live_keys, "live key");
    const until = source.learning_until && `learning until ${clock(source.learning_until).textContent}`;
    about.textContent = [source.streams.join(", "), live, counted(source.alerts, "alert"), until].filter(Boolean).join(" · ");
    changes.replaceChildren(...(source.changes ?? []).map(changeItem));
  }
}

function changeItem({ key, by, since, runs, message }) {
  const whose = [by, key].filter((name) => name != null).map((name) => `${name}: `);
  return element("li", "", element("span", "badge anomaly", "muted"), " ", ...whose, message, element("span", "note", ` ${counted(runs, "time")} since `, clock(since)));
}

function newCard(name, type) {
  const card = { type, mode: element("span"), about: element("span", "note"), changes: element("ul", "changes"), found: [] };
  const heading = element("h3", "", name, card.mode, card.about);
  card.article = element("article", "", heading, card.changes);
  card.article.dataset.source = name;
  if (type === "detector") {
    card.url = `v1/detectors/${encodeURIComponent(name)}`;
    heading.append(Object.assign(element("a", "", "Model file"), { href: `${card.url}/model` }));
    card.article.append((card.figure = element("figure")));
  }
  byId("sources").append(card.article);
  return card;
}

async function showGraph(card) {
  const svg = await ask(`${card.url}/graph`);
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

function showHealth(faults, sinks = {}) {
  const failing = Object.entries(sinks).flatMap(([name, { fault }]) => (fault ? [`sink ${name}: ${fault}`] : []));
  const all = [...faults, ...failing];
  byId("health").textContent = faults.length ? "not ready" : failing.length ? "a sink is failing" : "running";
  byId("health").className = `badge ${all.length ? "bad" : "good"}`;
  byId("faults").hidden = !all.length;
  byId("faults").textContent = all.join(" · ");
}

async function showFigures() {
  try {
    const paths = ["v1/status", `v1/alerts?limit=${LISTED}`, `v1/dead-letters?limit=${LISTED}`];
    const [status, alerts, letters] = await Promise.all(paths.map((path) => ask(path)));
    showHealth(status.faults, status.sinks);
    showStreams(status);
    showSinks(status.sinks);
    showSources(status.sources);
    showList(byId("alerts"), alerts, alertEntry);
    showList(byId("letters"), letters, letterEntry);
    byId("replay").hidden = !letters.length;
  } catch (error) {
    showHealth([`The daemon does not answer: ${error.message}`]);
  }
}

/** These wait for the engine, so they poll apart from the figures, which say why it may be busy. */
async function showModels() {
  await Promise.allSettled([showKey()]);
  await Promise.allSettled([...cards.values()].filter((card) => card.url).map(showGraph));
}

async function poll(show) {
  for (;;) {
    if (!document.hidden) await show();
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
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
byId("replay").onclick = () => ask("v1/dead-letters/replay", "POST").catch((error) => showHealth([error.message]));

await showFigures();
poll(showFigures);
poll(showModels);
