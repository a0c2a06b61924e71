// What is in sight: the stretch of the axis, the lanes, and what is chosen.

const GUTTER = 104;
const RULER = 24;
const GROUP = 22;
const ROW = 26;
const LANE_MARGIN = 7;

/** With more lanes than this, only those that have something in or near sight are listed. */
const FEW_LANES = 8;

const view = {
  axis: axisNamed(page.tool === "check" ? "steps" : "real"),
  from: 0,
  to: 1,
  /** The width in pixels to the right of the gutter. */
  width: 1,
  entry: null,
  item: null,
  /** The lanes that are listed, each of which has a `top` and a `height`. */
  lanes: [],
};

const xOf = (position) => GUTTER + ((position - view.from) * view.width) / (view.to - view.from);
const positionAt = (x) => view.from + ((x - GUTTER) * (view.to - view.from)) / view.width;

/** The range of a row's items that touch a stretch of the axis. */
function within(row, from, to) {
  const first = firstWhere(row.length, (index) => view.axis.end[row[index]] >= from);
  return [first, firstWhere(row.length, (index) => view.axis.start[row[index]] > to, first)];
}

function inSight(lane) {
  const { position } = view.axis;
  const has = ([first, end]) => first < end;
  // Looking well to both sides keeps lanes from coming and going with each small pan.
  const reach = 3 * (view.to - view.from);
  const [left, right] = [view.from - reach, view.to + reach];
  return (
    lane.rows.some((row) => has(within(row, left, right))) ||
    lane.gaps.some(([from, to]) => position(to) >= left && position(from) <= right) ||
    view.entry?.marks.some((mark) => lanes[mark.at?.lane] === lane)
  );
}

/** Gives the lanes their places, and returns the height of them all. */
function arrange() {
  for (const lane of view.lanes) lane.top = undefined;
  view.lanes = usedLanes.length > FEW_LANES ? usedLanes.filter(inSight) : usedLanes;
  let top = RULER;
  view.lanes.forEach((lane, index) => {
    const above = view.lanes[index - 1]?.order;
    lane.heads = above?.[0] !== lane.order[0] || above?.[1] !== lane.order[1];
    lane.top = top += lane.heads ? GROUP : 0;
    top += lane.height = Math.max(1, lane.rows.length) * ROW + 2 * LANE_MARGIN;
  });
  return Math.max(top, RULER + GROUP + ROW);
}

/** The rectangle of an item or a bare moment, or null if its lane is not listed. */
function boxOf({ item, lane, time }) {
  const bare = item === null;
  const { top } = lanes[bare ? lane : items.lane[item]];
  if (top === undefined) return null;
  const [from, to] = bare ? [view.axis.position(time)] : [view.axis.start[item], view.axis.end[item]];
  const y = top + LANE_MARGIN + (bare ? 0 : items.row[item]) * ROW;
  // A canvas is slow and inexact far outside itself.
  const near = (position) => clamp(xOf(position), -3000, view.width + 3000);
  return { left: near(from), right: near(to ?? from), top: y + 1, bottom: y + ROW - 1, middle: y + ROW / 2 };
}

function itemAt(x, y) {
  const lane = view.lanes.find(({ top, height }) => top <= y && y < top + height);
  const row = lane?.rows[clamp(Math.floor((y - lane.top - LANE_MARGIN) / ROW), 0, lane.rows.length - 1)];
  if (!row || x < GUTTER) return null;
  for (const reach of [0, 5]) {
    const [first, end] = within(row, positionAt(x - reach), positionAt(x + reach));
    if (first < end) return row[(first + end - 1) >> 1];
  }
  return null;
}

/** Shows a stretch of the axis, or as near to it as stays around the run. */
function show(from, to) {
  const { length, finest } = view.axis;
  const span = clamp(to - from, finest, Math.max(finest, length * 1.04));
  const margin = span * 0.02;
  view.from = clamp((from + to - span) / 2, -margin, length + margin - span);
  view.to = view.from + span;
  redraw();
}

const showAll = () => show(-view.axis.length, 2 * view.axis.length);
const pan = (share) => show(view.from + share * (view.to - view.from), view.to + share * (view.to - view.from));

function zoom(factor, around = (view.from + view.to) / 2) {
  const allowed = Math.max(factor, view.axis.finest / (view.to - view.from));
  show(around - (around - view.from) * allowed, around + (view.to - around) * allowed);
}

function useAxis(name) {
  const [from, to] = [view.from, view.to].map((place) => view.axis.time(clamp(place, 0, view.axis.length)));
  view.axis = axisNamed(name);
  for (const id of ["real", "steps"]) byId(id).setAttribute("aria-pressed", id === name);
  show(view.axis.position(from), view.axis.position(to));
}

/** Brings items and bare moments into sight, with so many times their width on either side. */
function reveal(places, room) {
  if (!places.length) return;
  const { start, end, position, finest } = view.axis;
  const positions = places.flatMap(({ item, time }) => (item === null ? [position(time)] : [start[item], end[item]]));
  const [from, to] = [Math.min(...positions), Math.max(...positions)];
  const margin = Math.max((to - from) * room, 4 * finest);
  show(from - margin, to + margin);
  byId("extent").style.height = `${arrange()}px`;
  const scroller = byId("scroller");
  const middles = places.map((place) => boxOf(place)?.middle ?? 0);
  scroller.scrollTop = (Math.min(...middles) + Math.max(...middles) - scroller.clientHeight) / 2;
}

