// The numbers along the axes.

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
    const name = element("span", "axis", stage.scene.axes[axis]);
    name.style.color = AXIS_COLOURS[stage.scene.axes[axis]];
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
      if (value >= low && value <= high) place(element("span", "", formatNumber(signOf(stage.scene, axis) * value)), at(value - origin[axis]), 0, 12);
    }
  }
  return labels;
}

const touch = (a, b) => a.left < b.right + 6 && b.left < a.right + 6 && a.top < b.bottom && b.top < a.bottom;

// Of labels that would touch each other or a control, as at a corner, the first stays. Names come first.
// A box's caption moves instead: into the picture, and to the nearest free line.
function showLabels(stage, labels) {
  labels.sort((one, other) => other.classList.length - one.classList.length);
  stage.part("labels").replaceChildren(...labels);
  const room = stage.canvas.getBoundingClientRect();
  const taken = [...document.querySelectorAll("nav, .notes p, .name")].map((each) => each.getBoundingClientRect());
  const places = labels.map((label) => label.getBoundingClientRect());
  labels.forEach((label, i) => {
    const { left, top, width, height } = places[i];
    const lines = label.matches(".object") && (i < stage.scene.captions.moving ? stage.scene.captions.lines : [0]);
    const [x, y] = [Math.max(Math.min(left, room.right - width), room.left), Math.max(Math.min(top, room.bottom - height), room.top)];
    const inside = ({ top, bottom }) => top >= room.top && bottom <= room.bottom + 1;
    const choices = lines ? lines.map((line) => new DOMRect(x, y + line * (height + 1), width, height)).filter(inside) : [places[i]];
    const free = choices.find((place) => !taken.some((other) => touch(place, other)));
    if (!free) return label.remove();
    taken.push(free);
    label.style.translate = `${free.left - left}px ${free.top - top}px`;
    if (Math.abs(free.top - top) > height) stage.part("labels").prepend(leader(left + width / 2 - room.left, top + height - room.top, free.top - top));
  });
}

// The line from a box to its caption, which has moved `down`.
function leader(x, y, down) {
  const line = element("div", "leader");
  Object.assign(line.style, { left: `${x}px`, top: `${y + Math.min(down, 0)}px`, height: `${Math.abs(down)}px` });
  return line;
}
