// The text around the timeline: the list at the side, and the details of what is chosen.

const MOST_LINKS = 12;
const MOST_ROWS = 12;
const HINT =
  "Scroll to zoom and drag to pan, or use W, A, S and D. Click a call or a command for its source, or press the down arrow. " +
  "The arrow keys then step along its track and between tracks, F brings it into sight, and / searches. Arrows show what waited for what, once few commands are in sight.";

/** The line of a stack's first frame, or without source, its function. */
function placeOf(stack) {
  const frame = page.stacks[stack][0];
  return (frame?.quote ? frame.place : (frame?.name ?? frame?.place)) ?? "";
}

/** Places on the timeline, and the calls that enqueued those that are commands. */
const withCalls = (places) => places.flatMap((at) => (at.item === null ? [at] : withPartner(at.item).map((item) => ({ item }))));

function swatch(hue) {
  const element = make("span.swatch");
  element.style.background = `var(--${hue})`;
  return element;
}

function quotation([file, line]) {
  const numbers = [-3, -2, -1, 0, 1, 2, 3].map((offset) => line + offset).filter((number) => number in page.sources[file]);
  const texts = numbers.map((number) => page.sources[file][number]);
  const indent = Math.min(...texts.map((text) => text.search(/\S/)).filter((column) => column >= 0));
  return numbers.map((number, index) => {
    const row = make(number === line ? "div.quoted" : "div", texts[index].slice(indent) || " ");
    row.dataset.line = number;
    return row;
  });
}

/** A stack and the source of its first frame that has any. Clicking another frame quotes that one. */
function sourceOf(stack) {
  const frames = page.stacks[stack];
  const code = make("pre");
  const quote = (chosen) => {
    links.forEach((link, index) => link.setAttribute("aria-current", index === chosen));
    fill(code, frames[chosen]?.quote ? quotation(frames[chosen].quote) : []);
  };
  const links = frames.map((frame, index) => {
    const place = index ? frame.place.split("/").at(-1) : frame.place;
    const text = frame.name ? `${frame.name} at ${place}` : place;
    const link = frame.quote ? button(".link", () => quote(index), text) : make("span", text);
    return Object.assign(link, { title: frame.place });
  });
  quote(Math.max(0, frames.findIndex((frame) => frame.quote)));
  return [make("div.frames", frames.length ? joined(links, " ← ") : "No stack is known."), code];
}

function facts(item) {
  const style = styleOf(item);
  const duration = items.end[item] - items.start[item];
  const dimensions = style.items.filter((size, index) => index === 0 || style.items.slice(index).some((n) => n > 1));
  const moves = style.bytes && style.timed && duration && style.kind !== "map";
  return [
    tracks[items.track[item]].name,
    style.timed ? `${durationText(duration)} from ${momentText(items.start[item], 100)}` : !style.trouble && "no times from the driver",
    style.count > 1 && `${countText(style.count)} calls`,
    style.bytes && bytesText(style.bytes),
    moves && scaled((style.bytes * 1e9) / duration, 1000, ["B/s", "kB/s", "MB/s", "GB/s"]),
    style.pageable && "pageable memory",
    style.items[0] && `${dimensions.map(countText).join(" × ")} work items`,
    style.trouble,
  ].filter(Boolean).join(" · ");
}

function itemLinks(heading, list = []) {
  const link = (item) => button(".link", () => goTo(item), `${styleOf(item).name} on ${tracks[items.track[item]].name}`);
  const more = list.length > MOST_LINKS && `, and ${list.length - MOST_LINKS} more`;
  return list.length > 0 && make("p", make("span.faint", `${heading} `), joined(list.slice(0, MOST_LINKS).map(link), ", "), more);
}

/** How long a command waited after its enqueue, and behind which command of an in-order queue. */
function queueing(item) {
  const [track, enqueued] = [tracks[items.track[item]], items.start[items.partner[item]]];
  const before = track.out_of_order ? undefined : commandBefore(item);
  const delay = durationText(Math.max(0, items.start[item] - enqueued));
  const isBehind = before !== undefined && items.end[before] > enqueued;
  const share = isBehind && durationText(Math.min(items.end[before], items.start[item]) - enqueued);
  return [
    make("p", make("span.faint", "Started "), `${delay} after it was enqueued`),
    isBehind && itemLinks(`Waited ${share} in its queue behind`, [before]),
  ];
}

function itemDetails(item) {
  const style = styleOf(item);
  return [
    view.entry && button(".link", () => chooseItem(null), `← ${view.entry.name}`),
    make("h2", swatch(hueOf(style)), style.name),
    make("p", facts(item)),
    itemLinks(isCommand(item) ? "Enqueued by" : "Enqueued", withPartner(item).slice(1)),
    isCommand(item) && style.timed && queueing(item),
    itemLinks("Waited for", awaited.get(item)),
    itemLinks("Waited for by", waiters.get(item)),
    make("div.card", sourceOf(items.stack[item])),
  ];
}

/** Buttons that lead from one call of a habit's place to the next. */
function exampleStepper(mark) {
  let chosen = 0;
  const words = make("span");
  const describe = () => {
    const [, time, isWarmUp] = mark.examples[chosen];
    words.textContent = ` ${chosen + 1} of ${mark.examples.length}, dearest first: ${durationText(time)}${isWarmUp ? ", warm-up" : ""} `;
  };
  const go = (direction) => {
    chosen = (chosen + direction + mark.examples.length) % mark.examples.length;
    const call = callAt(mark.examples[chosen][0]);
    describe();
    if (call === null) return;
    mark.at = { item: withPartner(call).at(-1) };
    reveal(withCalls([mark.at]), 4);
  };
  describe();
  return make("div.frames.stepper", button(".link", () => go(-1), "← previous"), words, button(".link.next", () => go(1), "next →"));
}

function markCard(mark, index) {
  const heading = [make("span.badge", `${index + 1}`), prose(mark.label)];
  const head = mark.at
    ? button("", () => closeIn(mark.at), heading)
    : make("p", heading, make("span.faint", " (not on the timeline)"));
  return make("div.card", head, mark.examples.length > 1 && exampleStepper(mark), sourceOf(mark.stack));
}

const entryName = (entry) => make("span.level", `${entry.level}[${entry.name}]`);

function entryDetails(entry) {
  const labelled = (label, text) => text && make("p", make("b", `${label}: `), prose(text));
  return [
    make("h2", entryName(entry), " ", prose(entry.message)),
    make("div.cards", entry.marks.map(markCard)),
    entry.notes.map((note) => labelled("note", note)),
    entry.count > 1 && labelled("note", `this happened ${countText(entry.count)} times, and the first is shown`),
    labelled("help", entry.fix),
  ];
}

function showDetails() {
  const { item, entry } = view;
  const details = fill(byId("details"), item !== null ? itemDetails(item) : entry ? entryDetails(entry) : [make("p.faint", HINT)]);
  Object.assign(details, { className: entry?.level ?? "", scrollTop: 0 });
  redraw();
}

function chooseItem(item) {
  view.item = item;
  showDetails();
}

function goTo(item) {
  chooseItem(item);
  reveal([{ item }], 1);
}

function chooseEntry(index) {
  const entry = page.entries[index] ?? null;
  Object.assign(view, { entry, item: null });
  byId("entries").querySelectorAll(".entry").forEach((element, at) => element.setAttribute("aria-current", at === index));
  showDetails();
  const places = entry?.marks.map((mark) => mark.at).filter(Boolean) ?? [];
  // The places of a habit have nothing to do with each other, so the dearest is shown with a few turns of its loop.
  if (page.tool === "check") reveal(withCalls(places), 0.2);
  else reveal(withCalls(places.slice(0, 1)), 4);
}

function tableOf({ title, remark, rows }) {
  const line = (row) => {
    const call = callAt(row.longest);
    const go = () => goTo(row.kind ? items.partner[call] : call);
    const name = call === null ? row.name : Object.assign(button("", go, row.name), { title: "Go to the longest" });
    const first = make("td", row.kind && swatch(hueOf(row)), name, row.moved && make("small", row.moved));
    return make("tr", first, make("td.faint", `×${countText(row.count)}`), make("td", row.time ? durationText(row.time) : "–"));
  };
  const table = make("table", rows.slice(0, MOST_ROWS).map(line));
  const expand = () => {
    fill(table, rows.map(line));
    more.remove();
  };
  const more = rows.length > MOST_ROWS && make("p", button(".link", expand, `${rows.length - MOST_ROWS} more`));
  return [make("h2", title), make("p", prose(remark)), table, more];
}

function fillPanels() {
  document.title = `clinch ${page.tool}: ${page.command}`;
  for (const id of ["tool", "command", "headline"]) byId(id).textContent = byId(id).title = page[id];
  const listed = page.entries.map((entry, index) => {
    const place = entry.marks.length ? placeOf(entry.marks[entry.primary].stack) : "";
    const times = entry.count > 1 && ` · ${countText(entry.count)} times`;
    const lines = [entryName(entry), make("span", prose(entry.message)), make("small.faint", place, times)];
    return button(`.entry.${entry.level}`, () => chooseEntry(index), lines);
  });
  fill(byId("entries"), listed.length ? listed : [page.if_empty && make("h2", page.if_empty)]);
  fill(byId("notes"), page.notes.map((note) => make("p", prose(note))));
  fill(byId("tables"), page.tables.map(tableOf));
  const hues = new Set(styles.map(hueOf));
  const legend = ["call", "blocked", "upload", "kernel", "download", "copy", "map", "marker"];
  const words = { blocked: "blocking call", copy: "copy or fill" };
  fill(byId("legend"), legend.filter((hue) => hues.has(hue)).map((hue) => make("span", swatch(hue), words[hue] ?? hue)));
}

