// The mouse and the keys, and the start.

/** A press that moves less than this many pixels is a click. */
const CLICK_PIXELS = 4;

/** Calls `move` for each step of a drag with the event and the press, or else `click`. */
function onDrag(element, { move, click }) {
  let press = null;
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    const { clientX, clientY, offsetX } = event;
    press = { clientX, clientY, offsetX, from: view.from, to: view.to, scroll: byId("scroller").scrollTop, moved: false };
  });
  element.addEventListener("pointermove", (event) => {
    if (!press) return;
    press.moved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) >= CLICK_PIXELS;
    if (press.moved) move(event, press);
  });
  element.addEventListener("pointerup", (event) => {
    if (press && !press.moved) click(event);
    press = null;
  });
  element.addEventListener("pointercancel", () => (press = null));
}

const itemUnder = (event) => (event.offsetY < RULER ? null : itemAt(event.offsetX, event.offsetY + byId("scroller").scrollTop));

function showTooltip(event) {
  const tooltip = byId("tooltip");
  const item = event.buttons ? null : itemUnder(event);
  tooltip.hidden = item === null;
  byId("timeline").style.cursor = item === null ? "" : "pointer";
  if (item === null) return;
  fill(tooltip, [make("b", styleOf(item).name), make("div", facts(item)), make("div.faint", placeOf(items.stack[item]))]);
  tooltip.style.left = "0";
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${event.clientY + 18}px`;
}

function listenToTimeline(canvas) {
  onDrag(canvas, {
    move(event, press) {
      const shift = ((press.clientX - event.clientX) * (press.to - press.from)) / view.width;
      byId("scroller").scrollTop = press.scroll + press.clientY - event.clientY;
      show(press.from + shift, press.to + shift);
    },
    click: (event) => chooseItem(itemUnder(event)),
  });
  canvas.addEventListener("dblclick", () => view.item !== null && goTo(view.item));
  canvas.addEventListener("pointermove", showTooltip);
  canvas.addEventListener("pointerleave", () => (byId("tooltip").hidden = true));
  const wheel = (event) => {
    // Over the names, the wheel scrolls the tracks as usual.
    if (event.offsetX < GUTTER) return;
    event.preventDefault();
    byId("tooltip").hidden = true;
    const [sideways, upright] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 30 : 1));
    if (event.shiftKey || Math.abs(sideways) > Math.abs(upright)) pan((sideways || upright) / view.width);
    else zoom(Math.exp(clamp(upright * (event.ctrlKey ? 0.01 : 0.003), -1, 1)), positionAt(event.offsetX));
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}

function listenToOverview(canvas) {
  const place = ({ offsetX }) => (offsetX / canvas.clientWidth) * view.axis.length;
  onDrag(canvas, {
    move: (event, press) => show(Math.min(place(event), place(press)), Math.max(place(event), place(press))),
    click: (event) => pan((place(event) - view.from) / (view.to - view.from) - 0.5),
  });
}

/** Chooses the neighbour of the chosen item, or pans if there is none. */
function step(direction) {
  if (view.item === null) return pan(0.2 * direction);
  const row = tracks[items.track[view.item]].rows[items.row[view.item]];
  chooseInSight(row[row.indexOf(view.item) + direction] ?? view.item);
}

/** Chooses the nearest item in the row above or below. With none chosen, it starts at the entry's site or in the middle. */
function changeRow(direction) {
  const site = view.entry?.marks.find((mark) => (mark.at?.item ?? null) !== null);
  if (view.item === null && site) return chooseInSight(site.at.item);
  const rows = view.tracks.flatMap((track) => track.rows).filter((row) => row.length);
  const own = view.item === null ? -direction : rows.indexOf(tracks[items.track[view.item]].rows[items.row[view.item]]);
  const row = rows[clamp(own + direction, 0, rows.length - 1)];
  const here = view.item === null ? (view.from + view.to) / 2 : view.axis.start[view.item];
  if (row) chooseInSight(row[Math.min(within(row, here, here)[0], row.length - 1)]);
}

/** Goes to the next or the previous call or command whose name has the text of the search box. */
function search(direction) {
  const text = byId("search").value.trim().toLowerCase();
  const isWanted = styles.map((style) => text !== "" && style.name.toLowerCase().includes(text));
  const found = Array.from(items.style.keys()).filter((item) => isWanted[items.style[item]]);
  found.sort((a, b) => items.start[a] - items.start[b]);
  const now = found.indexOf(view.item);
  const next = now < 0 ? 0 : (now + direction + found.length) % found.length;
  byId("found").textContent = found.length ? `${countText(next + 1)} of ${countText(found.length)}` : text && "none";
  if (found.length) goTo(found[next]);
}

function chooseInSight(item) {
  chooseItem(item);
  const [from, to] = [view.axis.start[item], view.axis.end[item]];
  if (to < view.from || from > view.to) pan((from - view.from) / (view.to - view.from) - 0.5);
}

const KEYS = {
  w: () => zoom(1 / 1.5),
  s: () => zoom(1.5),
  a: () => pan(-0.2),
  d: () => pan(0.2),
  0: showAll,
  t: () => useAxis(view.axis.name === "real" ? "steps" : "real"),
  f: () => (view.item === null ? chooseEntry(page.entries.indexOf(view.entry)) : goTo(view.item)),
  arrowleft: () => step(-1),
  arrowright: () => step(1),
  arrowup: () => changeRow(-1),
  arrowdown: () => changeRow(1),
  "/": () => byId("search").select(),
  escape: () => (view.item === null ? chooseEntry(-1) : chooseItem(null)),
};

function listen() {
  listenToTimeline(byId("timeline"));
  listenToOverview(byId("overview"));
  const buttons = { real: () => useAxis("real"), steps: () => useAxis("steps"), in: () => zoom(0.5), out: () => zoom(2), all: showAll };
  for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
  byId("search").addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (event.key === "Enter") search(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") event.target.blur();
  });
  addEventListener("keydown", (event) => {
    const action = KEYS[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  byId("scroller").addEventListener("scroll", redraw);
  addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    colours.clear();
    redraw();
  });
}

/** Opens on the first finding, or else on the part of the run in which commands ran. */
function begin() {
  fillPanels();
  listen();
  useAxis(view.axis.name);
  const from = view.axis.start.subarray(callCount).reduce((a, b) => Math.min(a, b), Infinity);
  const to = view.axis.end.subarray(callCount).reduce((a, b) => Math.max(a, b), 0);
  if (from < to) show(from - (to - from) * 0.03, to + (to - from) * 0.03);
  else showAll();
  chooseEntry(page.tool === "check" ? 0 : -1);
}
begin();
