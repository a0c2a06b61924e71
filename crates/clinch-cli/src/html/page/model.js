// The data, as columns. An item is a call or a command, and is known by its place in them: calls come first.

const page = JSON.parse(byId("data").textContent);
const { tracks, styles } = page.timeline;
const callCount = page.timeline.calls.length;
const itemCount = callCount + page.timeline.commands.length;

const items = {
  start: new Float64Array(itemCount),
  end: new Float64Array(itemCount),
  track: new Int32Array(itemCount),
  row: new Int32Array(itemCount),
  style: new Int32Array(itemCount),
  stack: new Int32Array(itemCount),
  /** A call's command or a command's call, or -1. */
  partner: new Int32Array(itemCount).fill(-1),
  /** A call's place among all the calls of the run, some of which the page may lack. */
  ordinal: new Int32Array(callCount),
};

/** The items that each item waited for, and those that waited for it. */
const awaited = new Map();
const waiters = new Map();

const SHARED_HUES = { fill: "copy", migrate: "copy", unmap: "map" };

const styleOf = (item) => styles[items.style[item]];
const isCommand = (item) => item >= callCount;
const hueOf = (style) => SHARED_HUES[style.kind] ?? style.kind ?? (style.blocks ? "blocked" : "call");
const withPartner = (item) => (items.partner[item] < 0 ? [item] : [item, items.partner[item]]);

/** The timed command that was enqueued before this one on its queue. */
function commandBefore(item) {
  for (let other = item - 1; isCommand(other); other--) {
    if (items.track[other] === items.track[item] && styleOf(other).timed) return other;
  }
  return undefined;
}

function callAt(ordinal) {
  const call = firstWhere(callCount, (index) => items.ordinal[index] >= ordinal);
  return items.ordinal[call] === ordinal ? call : null;
}

function loadItems({ calls, commands, edges, gaps }) {
  for (const track of tracks) Object.assign(track, { rows: [], gaps: [] });
  const put = (item, track, row, style, stack, start, duration) => {
    items.track[item] = track;
    items.row[item] = row;
    items.style[item] = style;
    items.stack[item] = stack;
    items.start[item] = start;
    items.end[item] = start + duration;
    while (tracks[track].rows.length <= row) tracks[track].rows.push([]);
    tracks[track].rows[row].push(item);
  };
  let ordinal = 0;
  let start = 0;
  calls.forEach(([skip, track, depth, style, stack, delay, duration], call) => {
    items.ordinal[call] = ordinal += skip;
    put(call, track, depth, style, stack, (start += delay), duration);
  });
  commands.forEach(([call, track, row, style, delay, duration], index) => {
    put(callCount + index, track, row, style, items.stack[call], items.start[call] + delay, duration);
    items.partner[call] = callCount + index;
    items.partner[callCount + index] = call;
  });
  for (const row of tracks.flatMap((track) => track.rows)) {
    row.sort((a, b) => items.start[a] - items.start[b] || items.end[a] - items.end[b]);
  }
  const link = (map, key, value) => (map.get(key) ?? map.set(key, []).get(key)).push(value);
  for (const [from, to] of edges) {
    link(awaited, to, from);
    link(waiters, from, to);
  }
  for (const [track, from, to] of gaps) tracks[track].gaps.push([from, to]);
}
loadItems(page.timeline);

/** Where each site of each entry is: an item, which for a call that enqueues is its command, or a bare moment. */
for (const mark of page.entries.flatMap((entry) => entry.marks)) {
  const call = mark.spot ? callAt(mark.spot.call) : null;
  if (call === null) continue;
  const [track, time] = mark.spot.between ?? [];
  mark.at = mark.spot.between ? { item: null, track, time } : { item: withPartner(call).at(-1) };
}

/** The tracks that have anything, in the order in which they are listed. */
const usedTracks = tracks
  .filter((track) => track.rows.length || track.gaps.length)
  .sort(({ order: a }, { order: b }) => a[0] - b[0] || (a[1] ?? -1) - (b[1] ?? -1) || a[2] - b[2]);

/** Every moment at which something begins or ends, in order. */
function moments() {
  const bare = page.entries.flatMap((entry) => entry.marks.map((mark) => mark.at?.time ?? 0));
  const others = [0, 1, ...bare, ...tracks.flatMap((track) => track.gaps.flat())];
  const all = new Float64Array(2 * itemCount + others.length);
  all.set(items.start);
  all.set(items.end, itemCount);
  all.set(others, 2 * itemCount);
  return all.sort().filter((time, index) => time !== all[index - 1]);
}

/** Reads the line through the points (`from`, `to`) at `value`. */
function interpolate(from, to, value) {
  const next = clamp(firstWhere(from.length, (index) => from[index] > value), 1, from.length - 1);
  return to[next - 1] + ((to[next] - to[next - 1]) * (value - from[next - 1])) / (from[next] - from[next - 1]);
}

// An axis gives each time a position. `start` and `end` are those of the items.

function realAxis() {
  const ends = tracks.flatMap((track) => track.gaps.map(([, end]) => end));
  const length = ends.reduce((a, b) => Math.max(a, b), items.end.reduce((a, b) => Math.max(a, b), 1));
  const same = (time) => time;
  return { name: "real", start: items.start, end: items.end, length, finest: 100, position: same, time: same };
}

/** From one moment to the next is about the logarithm of the time between, so that a microsecond shows beside a second. */
function stepsAxis() {
  const times = moments();
  const positions = new Float64Array(times.length);
  const [starts, ends] = [items.start, items.end].map((column) => column.slice(callCount).sort());
  for (let index = 1, begun = 0, ended = 0; index < times.length; index++) {
    while (starts[begun] < times[index]) begun++;
    while (ends[ended] < times[index]) ended++;
    // Commands are what the page is about, so they get more room than what lies between them.
    const weight = begun > ended ? 3 : 1;
    positions[index] = positions[index - 1] + weight * (0.1 + Math.log10(1 + (times[index] - times[index - 1]) / 1000));
  }
  const position = (time) => interpolate(times, positions, time);
  const time = (place) => interpolate(positions, times, place);
  const [start, end] = [items.start.map(position), items.end.map(position)];
  return { name: "steps", start, end, length: positions.at(-1), finest: 1, position, time };
}

const axes = {};
const axisNamed = (name) => (axes[name] ??= name === "real" ? realAxis() : stepsAxis());

