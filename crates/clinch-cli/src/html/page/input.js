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
  const item = row[row.indexOf(view.item) + direction] ?? view.item;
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
  escape: () => (view.item === null ? chooseEntry(-1) : chooseItem(null)),
};

function listen() {
  listenToTimeline(byId("timeline"));
  listenToOverview(byId("overview"));
  const buttons = { real: () => useAxis("real"), steps: () => useAxis("steps"), in: () => zoom(0.5), out: () => zoom(2), all: showAll };
  for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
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
