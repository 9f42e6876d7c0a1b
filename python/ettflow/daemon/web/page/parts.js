// What the page is built from. Text from devices only ever enters it as text nodes, through `element`.

export const byId = (id) => document.getElementById(id);
export const count = (number) => (number ?? 0).toLocaleString("en");
export const counted = (number, noun, plural = "s") => `${count(number)} ${noun}${number === 1 ? "" : plural}`;

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child != null));
  return made;
}

export async function ask(path, method = "GET", order = undefined) {
  // Without the user and password that the page's own address may have, which fetch refuses.
  const url = new URL(path, location.origin + location.pathname);
  const answer = await fetch(url, { method, body: order && JSON.stringify(order), signal: AbortSignal.timeout(30_000) });
  if (!answer.ok) throw new Error((await answer.json()).error);
  return answer.headers.get("Content-Type").includes("json") ? answer.json() : answer.text();
}

export function span(seconds) {
  const size = Math.abs(seconds);
  if (size < 1) return `${Math.round(seconds * 1000)} ms`;
  if (size < 120) return `${seconds.toFixed(size < 10 ? 1 : 0)} s`;
  if (size < 7200) return `${Math.round(seconds / 60)} min`;
  return size < 172_800 ? `${Math.round(seconds / 3600)} h` : `${count(Math.round(seconds / 86_400))} d`;
}

export function clock(iso) {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  const shown = element("time", "", today ? date.toLocaleTimeString() : date.toLocaleString());
  shown.dateTime = shown.title = iso;
  return shown;
}

export function tell(trouble) {
  byId("trouble").hidden = !trouble;
  byId("trouble-text").textContent = trouble ?? "";
}

/** A button that cannot be pressed twice, says what went wrong, and has the page show what it did. */
export function button(label, act) {
  const made = Object.assign(element("button", "", label), { type: "button" });
  made.onclick = async () => {
    made.disabled = true;
    try {
      await act(made);
      tell(null);
    } catch (error) {
      tell(`${label}: ${error.message}`);
    }
    made.disabled = false;
    document.dispatchEvent(new Event("acted"));
  };
  return made;
}

export const actions = (...buttons) => element("div", "actions", ...buttons);
export const badge = (kind, text) => element("span", `badge ${kind}`, text);
export const note = (...children) => element("span", "note", ...children);

/** Has a list show these records in order. One whose `look` is unchanged stays, so that no click on it is lost. */
export function showList(list, records, build, look = () => "") {
  const shown = new Map([...list.children].map((child) => [child.dataset.look, child]));
  const wanted = records.map((record) => {
    const name = JSON.stringify([record.id, look(record)]);
    const child = shown.get(name) ?? build(record);
    child.dataset.look = name;
    child.refresh?.(record);
    return child;
  });
  // One that is being read does not go away.
  const read = [...list.children].filter((child) => child.open && !wanted.includes(child));
  const all = [...wanted, ...read];
  for (const child of [...list.children]) if (!all.includes(child)) child.remove();
  all.forEach((child, place) => list.children[place] === child || list.insertBefore(child, list.children[place] ?? null));
}

export function showRows(body, rows) {
  body.replaceChildren(...rows.map((cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)))));
}

export function pathOf(stops) {
  const items = stops.map((stop, place) => {
    const gap = place ? `+${span((Date.parse(stop.time) - Date.parse(stops[place - 1].time)) / 1000)}` : clock(stop.time).textContent;
    const repeats = stop.count > 1 ? ` ×${stop.count}` : null;
    return element("li", "", element("span", "stop", stop.symbol, repeats, element("small", "", gap)));
  });
  return element("ol", "path", ...items);
}
