// The page's text. Names only ever go in as text nodes, never as markup.

const MOST_CLASSES = 60;
const MOST_HOVER_ROWS = 24;
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = `rgb(${colour})`;
  return made;
}

function fillList(list, rows) {
  list.replaceChildren(...rows.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
}

function showLegend({ palettes }, { scale, marks }) {
  const parts = [];
  if (scale === "classes") {
    const keys = marks
      .slice(0, MOST_CLASSES)
      .map((mark, n) => element("span", "", swatch(palettes.classes[n % palettes.classes.length]), mark));
    if (marks.length > MOST_CLASSES) keys.push(`+${marks.length - MOST_CLASSES} more`);
    parts.push(element("div", "classes", ...keys));
  } else if (scale !== "rgb") {
    const ramp = element("div", "ramp");
    ramp.style.background = `linear-gradient(to right, ${palettes.ramp.map((colour) => `rgb(${colour})`)})`;
    parts.push(ramp, element("div", "marks", ...marks.map((mark) => element("span", "", mark))));
  }
  byId("legend").replaceChildren(...parts);
}

function showHover(rows, column, row) {
  const hover = byId("hover");
  const more = rows.length - MOST_HOVER_ROWS;
  fillList(hover, more > 0 ? [...rows.slice(0, MOST_HOVER_ROWS), ["", `+${more} more`]] : rows);
  hover.hidden = !rows.length;
  const { clientWidth: width, clientHeight: height } = hover.parentElement;
  const fits = column + 16 + hover.offsetWidth < width;
  hover.style.left = `${Math.max(fits ? column + 16 : column - 16 - hover.offsetWidth, 0)}px`;
  hover.style.top = `${Math.max(Math.min(row + 16, height - hover.offsetHeight - 8), 0)}px`;
}

// Round world coordinates along each axis of the grid's box, and the axis's name at its end.
function axisLabels(stage) {
  const { box, origin, frame } = stage.scene;
  const centre = stage.toScreen(AXES.map((axis) => (box[0][axis] + box[1][axis]) / 2));
  const labels = [];
  for (const axis of AXES) {
    const at = (value) => stage.toScreen(box[0].map((low, other) => (other === axis ? value : low)));
    const [start, end] = [at(box[0][axis]), at(box[1][axis])];
    const length = Math.hypot(end[0] - start[0], end[1] - start[1]);
    if (length < 6) continue;
    const along = [(end[0] - start[0]) / length, (end[1] - start[1]) / length];
    const side = along[1] * (start[0] - centre[0]) - along[0] * (start[1] - centre[1]) > 0 ? 1 : -1;
    const place = (label, [x, y], forward, aside) => {
      const clear = aside && aside + 3 * label.textContent.length;
      label.style.left = `${x + forward * along[0] + side * clear * along[1]}px`;
      label.style.top = `${y + forward * along[1] - side * aside * along[0]}px`;
      labels.push(label);
    };
    const name = element("span", "axis", "xyz"[axis]);
    name.style.color = AXIS_COLOURS[axis];
    // Where the axis leaves the screen, its name stays behind.
    const limits = [stage.canvas.clientWidth, stage.canvas.clientHeight];
    const room = along.map((part, k) => ((part > 0 ? limits[k] - 44 : 44) - start[k]) / part).filter(Number.isFinite);
    const reach = Math.min(length, ...room.filter((each) => each > 0));
    place(name, start, reach + 16, reach < length ? -14 : 0);

    const least = (80 * (box[1][axis] - box[0][axis])) / length;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((digit) => digit * power).find((each) => each >= least);
    const low = origin[axis] + Math.max(box[0][axis], frame[0][axis]);
    const high = origin[axis] + Math.min(box[1][axis], frame[1][axis]);
    // Zoomed in, only the ticks around what the camera looks at can be on the screen.
    const near = Math.round((origin[axis] + stage.controls.target.getComponent(axis)) / step);
    for (let offset = -40; offset <= 40; offset++) {
      const value = (near + offset) * step;
      if (value >= low && value <= high) place(element("span", "", formatNumber(value)), at(value - origin[axis]), 0, 12);
    }
  }
  return labels;
}
