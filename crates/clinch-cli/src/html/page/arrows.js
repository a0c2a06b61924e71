// Draws what lies over the items: the arrows between them, and what is chosen.

/** With more arrows than this in sight they would hide the commands, so only the chosen item's are drawn. */
const MOST_ARROWS = 400;

/** The numbers of two sites stay this far apart, so that neither hides the other. */
const BADGE_PIXELS = 20;

/** Draws an arrow, and returns a function that gives its points from 0 to 1. */
function arrow(pen, [x1, y1], [x2, y2], { hue, width = 1, dash = [] }) {
  // It leaves and arrives upright, or arches if both ends are level.
  const bend = y1 === y2 ? [-16, -16] : [(y2 - y1) / 2, (y1 - y2) / 2];
  const back = Math.sign(bend[1]) * (4 + 2 * width);
  Object.assign(pen, { strokeStyle: colour(hue), fillStyle: colour(hue), lineWidth: width });
  pen.setLineDash(dash);
  pen.beginPath();
  pen.moveTo(x1, y1);
  pen.bezierCurveTo(x1, y1 + bend[0], x2, y2 + bend[1] + back / 2, x2, y2 + back);
  pen.stroke();
  pen.setLineDash([]);
  pen.beginPath();
  for (const [x, y] of [[0, 0], [back / 2, back], [-back / 2, back]]) pen.lineTo(x2 + x, y2 + y);
  pen.fill();
  const cubic = (t, a, b, c, d) => (1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t ** 2 * c + t ** 3 * d;
  return (t) => [cubic(t, x1, x1, x2, x2), cubic(t, y1, y1 + bend[0], y2 + bend[1] + back / 2, y2 + back)];
}

/** The points on the facing sides of two boxes, at these distances along. */
function facing(from, x1, to, x2) {
  if (from.top === to.top) return [[x1, from.top + 4], [x2, to.top + 4]];
  return from.top < to.top ? [[x1, from.bottom], [x2, to.top]] : [[x1, from.top], [x2, to.bottom]];
}

/** From the end of what was waited for, to where the waiting ended. */
function drawWait(pen, from, to, look) {
  const [a, b] = [boxOf({ item: from }), boxOf({ item: to })];
  if (a && b) arrow(pen, ...facing(a, isCommand(from) ? a.right : a.left, b, isCommand(to) ? b.left : b.right), look);
}

function drawEnqueue(pen, command, hue) {
  const [a, b] = [boxOf({ item: items.partner[command] }), boxOf({ item: command })];
  if (a && b) arrow(pen, ...facing(a, a.left, b, b.left), { hue, dash: [2, 3] });
}

function drawDependencies(pen, visible) {
  const rows = visible.filter((track) => track.order[1] !== null).flatMap((track) => track.rows);
  const ranges = rows.map((row) => within(row, view.from, view.to));
  if (ranges.reduce((sum, [first, end]) => sum + end - first, 0) > MOST_ARROWS) return;
  const commands = new Set(rows.flatMap((row, index) => row.slice(...ranges[index])));
  const edges = [...commands].flatMap((item) => [
    ...(awaited.get(item) ?? []).map((from) => [from, item]),
    ...(waiters.get(item) ?? []).filter((to) => !commands.has(to)).map((to) => [item, to]),
  ]);
  if (edges.length > MOST_ARROWS) return;
  // A wait of the host for what was long over held nothing up.
  for (const [from, to] of edges.filter(([from, to]) => isCommand(to) || items.end[from] >= items.start[to])) {
    pen.globalAlpha = isCommand(to) ? 0.6 : 0.3;
    drawWait(pen, from, to, { hue: isCommand(to) ? "ink" : "faint" });
  }
  pen.globalAlpha = 1;
}

/** Draws an item afresh inside a frame, or a diamond for a bare moment. */
function outline(pen, place, hue, lineWidth) {
  const box = boxOf(place);
  if (!box) return;
  if (place.item === null) return drawDiamond(pen, box, hue, "paper");
  drawItem(pen, place.item);
  const grow = box.right - box.left > 4 ? 0 : styleOf(place.item).timed ? 3 : 8;
  Object.assign(pen, { strokeStyle: colour(hue), lineWidth });
  pen.strokeRect(box.left - grow, box.top, box.right - box.left + 2 * grow, ROW - 2);
}

function drawChosen(pen, item) {
  const look = { hue: "accent", width: 1.5 };
  for (const from of awaited.get(item)?.slice(0, MOST_ARROWS) ?? []) drawWait(pen, from, item, look);
  for (const to of waiters.get(item)?.slice(0, MOST_ARROWS) ?? []) drawWait(pen, item, to, look);
  for (const each of withPartner(item)) {
    outline(pen, { item: each }, "accent", each === item ? 2 : 1);
    if (isCommand(each)) drawEnqueue(pen, each, "accent");
  }
}

function pill(pen, text, x, y, hue) {
  pen.font = BOLD_FONT;
  const width = Math.max(18, pen.measureText(text).width + (text.length > 2 ? 14 : 8));
  Object.assign(pen, { fillStyle: colour(hue), strokeStyle: colour("paper"), lineWidth: 3, textAlign: "center" });
  pen.beginPath();
  pen.roundRect(x - width / 2, y - 9, width, 18, 9);
  pen.stroke();
  pen.fill();
  write(pen, "paper", text, x, y + 0.5);
  Object.assign(pen, { font: FONT, textAlign: "start" });
}

/** The edge that the program lacks, from the end of one site to the start of the other. */
function drawMissing(pen, entry, first, second) {
  const [a, b] = [boxOf(first), boxOf(second)];
  if (!a || !b) return;
  const [from, to] = facing(a, a.right, b, b.left);
  const pointAt = arrow(pen, from, to, { hue: entry.level, width: 2, dash: [6, 4] });
  const edge = GUTTER + view.width;
  const visible = Array.from({ length: 201 }, (_, step) => pointAt(step / 200)).filter(([x]) => x >= GUTTER && x <= edge);
  if (!entry.missing || !visible.length) return;
  const [[left], [right]] = [visible[0], visible.at(-1)];
  const offCentre = ([x]) => Math.abs(2 * x - left - right);
  const [x, y] = visible.reduce((best, next) => (offCentre(next) < offCentre(best) ? next : best), visible[visible.length >> 1]);
  // The label lies on the arrow. On a short one it would hide it, so there it only touches it.
  const half = 4 * entry.missing.length + 4;
  const shift = Math.abs(right - left) > 2 * half + 24 ? 0 : x + 2 * half > edge ? -half : half;
  pill(pen, entry.missing, clamp(x + shift, GUTTER + half, edge - half), y - (from[1] === to[1] ? 8 : 0), entry.level);
}

function drawEntry(pen, entry) {
  const { marks, level } = entry;
  for (const { at } of marks.filter((mark) => mark.at)) {
    if (at.item !== null && isCommand(at.item)) {
      outline(pen, { item: items.partner[at.item] }, level, 1);
      drawEnqueue(pen, at.item, level);
    }
    outline(pen, at, level, 2);
  }
  const [first, second] = [marks[0]?.at, marks[entry.primary || marks.length - 1]?.at];
  if (page.tool === "check" && first && second && first !== second) drawMissing(pen, entry, first, second);
  const badges = [];
  marks.forEach(({ at, function: name }, index) => {
    const box = at && boxOf(at);
    if (!box) return;
    const inside = page.tool === "trace" && box.right - box.left > 30;
    let x = inside ? box.right - 13 : box.left - (box.right - box.left > 4 ? 13 : 19);
    while (badges.some(([otherX, otherY]) => otherY === box.middle && Math.abs(otherX - x) < BADGE_PIXELS)) x -= BADGE_PIXELS;
    badges.push([x, box.middle]);
    pill(pen, `${index + 1}`, x, box.middle, level);
    if (at.item !== null) return;
    const label = name || "host code";
    rectangle(pen, "paper", box.left + 8, box.middle - 8, pen.measureText(label).width + 6, 16);
    write(pen, level, label, box.left + 11, box.middle + 0.5);
  });
}

