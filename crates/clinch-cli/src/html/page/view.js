// What is in sight: the stretch of the axis, the tracks, and what is chosen.

const GUTTER = 104;
const RULER = 24;
const GROUP = 22;
const ROW = 26;
const TRACK_MARGIN = 7;

/** With more tracks than this, only those that have something in or near sight are listed. */
const FEW_TRACKS = 8;

const view = {
  axis: axisNamed(page.tool === "check" ? "steps" : "real"),
  from: 0,
  to: 1,
  /** The width in pixels to the right of the gutter. */
  width: 1,
  entry: null,
  item: null,
  /** The tracks that are listed, each of which has a `top` and a `height`. */
  tracks: [],
};

const xOf = (position) => GUTTER + ((position - view.from) * view.width) / (view.to - view.from);
const positionAt = (x) => view.from + ((x - GUTTER) * (view.to - view.from)) / view.width;

/** The range of a row's items that touch a stretch of the axis. */
function within(row, from, to) {
  const first = firstWhere(row.length, (index) => view.axis.end[row[index]] >= from);
  return [first, firstWhere(row.length, (index) => view.axis.start[row[index]] > to, first)];
}

function inSight(track) {
  const { position } = view.axis;
  const has = ([first, end]) => first < end;
  // Looking well to both sides keeps tracks from coming and going with each small pan.
  const reach = 3 * (view.to - view.from);
  const [left, right] = [view.from - reach, view.to + reach];
  return (
    track.rows.some((row) => has(within(row, left, right))) ||
    track.gaps.some(([from, to]) => position(to) >= left && position(from) <= right) ||
    view.entry?.marks.some((mark) => tracks[mark.at?.track] === track)
  );
}

/** Gives the tracks their places, and returns the height of them all. */
function arrange() {
  for (const track of view.tracks) track.top = undefined;
  view.tracks = usedTracks.length > FEW_TRACKS ? usedTracks.filter(inSight) : usedTracks;
  let top = RULER;
  view.tracks.forEach((track, index) => {
    const above = view.tracks[index - 1]?.order;
    track.heads = above?.[0] !== track.order[0] || above?.[1] !== track.order[1];
    track.top = top += track.heads ? GROUP : 0;
    top += track.height = Math.max(1, track.rows.length) * ROW + 2 * TRACK_MARGIN;
  });
  return Math.max(top, RULER + GROUP + ROW);
}

/** The rectangle of an item or a bare moment, or null if its track is not listed. */
function boxOf({ item, track, time }) {
  const bare = item === null;
  const { top } = tracks[bare ? track : items.track[item]];
  if (top === undefined) return null;
  const [from, to] = bare ? [view.axis.position(time)] : [view.axis.start[item], view.axis.end[item]];
  const y = top + TRACK_MARGIN + (bare ? 0 : items.row[item]) * ROW;
  // A canvas is slow and inexact far outside itself.
  const near = (position) => clamp(xOf(position), -3000, view.width + 3000);
  return { left: near(from), right: near(to ?? from), top: y + 1, bottom: y + ROW - 1, middle: y + ROW / 2 };
}

function itemAt(x, y) {
  const track = view.tracks.find(({ top, height }) => top <= y && y < top + height);
  const row = track?.rows[clamp(Math.floor((y - track.top - TRACK_MARGIN) / ROW), 0, track.rows.length - 1)];
  if (!row || x < GUTTER) return null;
  for (const reach of [0, 5]) {
    const [first, end] = within(row, positionAt(x - reach), positionAt(x + reach));
    if (first < end) return row[(first + end - 1) >> 1];
  }
  return null;
}

/** Sums of such positions are exact, so moving the view does not change its width. A step is far less than a pixel. */
const onGrid = (position) => Math.round(position * 2 ** 16) / 2 ** 16;

/** Shows a stretch of the axis, or as near to it as stays around the run. */
function show(from, to) {
  const { length, finest } = view.axis;
  const span = onGrid(clamp(to - from, finest, Math.max(finest, length * 1.04)));
  const margin = span * 0.02;
  view.from = onGrid(clamp((from + to - span) / 2, -margin, length + margin - span));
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

/** Puts an item or a bare moment in the middle. It zooms out only as far as the item needs in order to fit. */
function closeIn(place) {
  const { start, end, position, finest } = view.axis;
  const [from, to] = place.item === null ? [position(place.time), position(place.time)] : [start[place.item], end[place.item]];
  const span = Math.max(Math.min(view.to - view.from, Math.max(5 * (to - from), 8 * finest)), to - from);
  reveal([place], 0);
  show((from + to - span) / 2, (from + to + span) / 2);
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

