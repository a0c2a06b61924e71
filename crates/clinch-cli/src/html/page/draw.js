// Draws the tracks. The work for a frame depends on the pixels, not on the number of items.

const FONT = "12px system-ui, sans-serif";
const BOLD_FONT = `600 ${FONT}`;

const colours = new Map();
function colour(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(document.body).getPropertyValue(`--${name}`));
  return colours.get(name);
}

/** A context that counts in CSS pixels, for a canvas that has been cleared. */
function prepare(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: FONT, textBaseline: "middle" });
}

function rectangle(pen, hue, ...place) {
  pen.fillStyle = colour(hue);
  pen.fillRect(...place);
}

function write(pen, hue, text, x, y, room = Infinity) {
  const width = pen.measureText(text).width;
  const fitting = width <= room ? text : `${text.slice(0, Math.max(0, (text.length * room) / width - 2))}…`;
  pen.fillStyle = colour(hue);
  if (fitting === text || fitting.length > 3) pen.fillText(fitting, x, y, room === Infinity ? undefined : room);
}

/** A short item gets a whole pixel, so that it can be seen, only if this many pixels around it are empty. */
const LONELY_PIXELS = 16;
/** Other items shade at least this share of a pixel, so that a row of very short ones does not look empty. */
const FAINTEST = 0.12;

/** The lengths on the axis of the items of a row before each one, added up. */
function runningLengths(row) {
  if (row.lengths?.axis !== view.axis) {
    const sums = new Float64Array(row.length + 1);
    row.forEach((item, index) => (sums[index + 1] = sums[index] + view.axis.end[item] - view.axis.start[item]));
    row.lengths = { axis: view.axis, sums };
  }
  return row.lengths.sums;
}

/**
 * Visits the items of a row between two positions, but only one of those that share a pixel. It gets the width in pixels of
 * them all, and a canvas shades a pixel by the share of it that is covered.
 */
function eachVisible(row, from, to, pixel, visit) {
  let [index, end] = within(row, from, to);
  const sums = runningLengths(row);
  while (index < end) {
    const item = row[index];
    const covered = Math.max(view.axis.end[item], view.axis.start[item] + pixel);
    const after = firstWhere(end, (next) => view.axis.end[row[next]] >= covered, index + 1);
    const [left, right] = [view.axis.end[row[index - 1]] ?? -Infinity, view.axis.start[row[after]] ?? Infinity];
    const width = (sums[after] - sums[index]) / pixel;
    visit(item, right - left > LONELY_PIXELS * pixel ? Math.max(width, 1) : Math.max(width, FAINTEST));
    index = after;
  }
}

function drawItem(pen, item, leastWidth = 1) {
  const style = styleOf(item);
  const box = boxOf({ item });
  const [left, right] = [Math.max(box.left, GUTTER - 8), Math.min(box.right, GUTTER + view.width + 8)];
  if (!style.timed && isCommand(item)) return drawDiamond(pen, box, hueOf(style), style.trouble ? "error" : "faint");
  const width = right - left;
  rectangle(pen, hueOf(style), left, box.top, width > 4 ? width - 1 : Math.max(width, Math.min(leastWidth, 4)), ROW - 2);
  if (style.trouble) rectangle(pen, "error", left, box.bottom - 3, Math.max(width - 1, 2), 3);
  const room = right - Math.max(left, GUTTER) - 9;
  if (room < 22) return;
  const extras = [style.bytes && bytesText(style.bytes), style.count > 1 && `×${countText(style.count)}`, style.trouble];
  const full = [style.name, ...extras.filter(Boolean)].join(" ");
  const short = style.kind ? style.name : style.name.replace(/^cl(Enqueue)?/, "");
  const text = pen.measureText(full).width <= room ? full : short;
  write(pen, pen.globalAlpha < 1 ? "ink" : "on-bar", text, Math.max(left, GUTTER) + 4, box.middle + 0.5, room);
}

/** Stands for what has a moment but no known length. */
function drawDiamond(pen, { left, middle }, hue, outline) {
  pen.beginPath();
  for (const [x, y] of [[-6, 0], [0, -8], [6, 0], [0, 8]]) pen.lineTo(left + x, middle + y);
  pen.closePath();
  Object.assign(pen, { fillStyle: colour(hue), strokeStyle: colour(outline), lineWidth: 1 });
  pen.fill();
  pen.stroke();
}

function drawGap(pen, track, gap) {
  const [left, right] = gap.map((time) => clamp(xOf(view.axis.position(time)), GUTTER, GUTTER + view.width));
  if (left === right) return;
  const [top, height] = [track.top + TRACK_MARGIN + 1, track.height - 2 * TRACK_MARGIN - 2];
  pen.save();
  pen.beginPath();
  pen.rect(left, top, Math.max(right - left, 1), height);
  pen.clip();
  pen.beginPath();
  for (let x = left - height; x < right; x += 7) {
    pen.moveTo(x, top + height);
    pen.lineTo(x + height, top);
  }
  Object.assign(pen, { strokeStyle: colour("call"), lineWidth: 1 }).stroke();
  write(pen, "ink", "left out", left + 6, top + ROW / 2, right - left - 12);
  pen.restore();
}

/** The places and labels of the ruler's ticks. */
function ticks() {
  const { name, time, length } = view.axis;
  const rough = ((view.to - view.from) * 120) / view.width;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const found = [];
  for (let index = Math.max(0, Math.ceil(view.from / step)); index * step <= Math.min(view.to, length); index++) {
    const place = index * step;
    const precision = name === "real" ? step : Math.min(time(place + step) - time(place), 1000);
    found.push({ x: Math.round(xOf(place)), label: momentText(time(place), precision) });
  }
  return found;
}

function drawTracks(pen, visible, rulings, height) {
  const right = GUTTER + view.width;
  for (const { x } of rulings) rectangle(pen, "panel", x, byId("scroller").scrollTop, 1, height);
  for (const track of visible) {
    rectangle(pen, "line", 0, track.top + track.height - 0.5, right, 0.5);
    if (track.heads) {
      rectangle(pen, "panel", 0, track.top - GROUP, right, GROUP);
      pen.font = BOLD_FONT;
      write(pen, "ink", track.group, 16, track.top - GROUP / 2 + 1, right - 32);
      pen.font = FONT;
    }
    const middle = track.top + TRACK_MARGIN + ROW / 2;
    write(pen, "ink", track.name, 16, track.out_of_order ? middle - 6 : middle, GUTTER - 20);
    if (track.out_of_order) write(pen, "faint", "out of order", 16, middle + 8, GUTTER - 20);
  }
}

function drawTimeline() {
  const [canvas, scroller] = [byId("timeline"), byId("scroller")];
  byId("extent").style.height = `${arrange()}px`;
  const [top, height] = [scroller.scrollTop, scroller.clientHeight];
  canvas.style.height = `${height}px`;
  view.width = Math.max(1, canvas.clientWidth - GUTTER);
  const pen = prepare(canvas);
  const visible = view.tracks.filter((track) => track.top + track.height > top && track.top - GROUP < top + height);
  const rulings = ticks();

  pen.save();
  pen.translate(0, -top);
  drawTracks(pen, visible, rulings, height);
  pen.beginPath();
  pen.rect(GUTTER, top, view.width, height);
  pen.clip();
  pen.globalAlpha = view.entry && page.tool === "check" ? 0.6 : 1;
  const pixel = (view.to - view.from) / view.width;
  for (const track of visible) {
    for (const gap of track.gaps) drawGap(pen, track, gap);
    const rowAt = (y) => Math.max(0, Math.floor((y - track.top) / ROW));
    for (const row of track.rows.slice(Math.max(0, rowAt(top) - 1), rowAt(top + height) + 1)) {
      eachVisible(row, view.from, view.to, pixel, (item, width) => drawItem(pen, item, width));
    }
  }
  pen.globalAlpha = 1;
  drawDependencies(pen, visible);
  if (view.entry) drawEntry(pen, view.entry);
  if (view.item !== null) drawChosen(pen, view.item);
  pen.restore();

  rectangle(pen, "paper", 0, 0, GUTTER + view.width, RULER);
  const span = view.axis.time(Math.min(view.to, view.axis.length)) - view.axis.time(Math.max(view.from, 0));
  write(pen, "faint", itemCount ? `↔ ${durationText(span)}` : "Nothing was recorded.", 16, RULER / 2 + 1);
  for (const { x, label } of itemCount ? rulings : []) {
    rectangle(pen, "line", x, 5, 1, RULER - 5);
    write(pen, "faint", label, x + 5, RULER / 2 + 1);
  }
}

/** The whole run in one strip: the host, kernels, and the other commands, under a frame for what is in sight. */
let overviewCache = {};
function drawOverview() {
  const pen = prepare(byId("overview"));
  const { canvas } = pen;
  const { start, length, name, position } = view.axis;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const x = (place) => (place / length) * width;
  const key = [name, canvas.width, colour("paper")].join();
  if (overviewCache.key !== key && canvas.width) {
    for (const track of usedTracks) {
      for (const [from, to] of track.gaps) rectangle(pen, "line", x(position(from)), 3, x(position(to) - position(from)), 23);
      for (const row of track.rows) {
        eachVisible(row, 0, length, length / width, (item, pixels) => {
          const style = styleOf(item);
          const band = !style.kind ? 0 : style.kind === "kernel" ? 1 : 2;
          rectangle(pen, hueOf(style), x(start[item]), 3 + 8 * band, pixels, 7);
        });
      }
    }
    overviewCache = { key, image: pen.getImageData(0, 0, canvas.width, canvas.height) };
  }
  if (overviewCache.image) pen.putImageData(overviewCache.image, 0, 0);
  const [left, right] = [clamp(x(view.from), 0, width - 3), clamp(x(view.to), 3, width)];
  pen.globalAlpha = 0.55;
  rectangle(pen, "paper", 0, 0, left, height);
  rectangle(pen, "paper", right, 0, width, height);
  Object.assign(pen, { globalAlpha: 1, strokeStyle: colour("accent"), lineWidth: 1.5 });
  pen.strokeRect(left + 0.75, 0.75, Math.max(right - left - 1.5, 1.5), height - 1.5);
}

let frameRequested = false;
function redraw() {
  if (frameRequested) return;
  frameRequested = true;
  requestAnimationFrame(() => {
    frameRequested = false;
    drawTimeline();
    drawOverview();
  });
}

