// The values of the voxel under the pointer, the finger or the keyboard's sight.

const MOST_READOUT_ROWS = 24;
// In pixels: how far from a voxel each may land, and how far a finger may slip before it drags.
const REACH = { mouse: 2, pen: 6, touch: 16, keys: Infinity };
const SLIP = 8;

// Rows that are marked by a third item are the last to go.
function shortList(rows, most) {
  if (most >= rows.length) return rows;
  const kept = new Set([...rows.filter((row) => row[2]), ...rows.filter((row) => !row[2])].slice(0, most));
  return [...rows.filter((row) => kept.has(row)), ["", `+${rows.length - most} more`]];
}

function showReadout(list, rows, { column, row }) {
  const { clientWidth: width, clientHeight: height } = list.parentElement;
  Object.assign(list.style, { left: 0, top: 0 });
  list.hidden = false;
  // With no room beside the voxel, as on a phone, the list goes above or below it, and stays clear of the buttons.
  const { offsetTop, offsetHeight } = document.querySelector("nav");
  const ceiling = Math.max(offsetTop + offsetHeight + 4 - list.parentElement.offsetTop, 0);
  const [above, below] = [row - 16 - ceiling, height - row - 16];
  const fitsBeside = () => list.offsetWidth + 16 <= Math.max(column, width - column);
  let kept = Math.min(rows.length, MOST_READOUT_ROWS);
  do fillList(list, shortList(rows, kept));
  while (list.offsetHeight > (fitsBeside() ? height - ceiling : Math.max(above, below)) && --kept > 0);
  const beside = (place, own, room, least) =>
    Math.max(Math.min(place + 16 + own <= room ? place + 16 : place - 16 - own, room - own), least);
  const [left, top] = [beside(column, list.offsetWidth, width, 0), beside(row, list.offsetHeight, height, ceiling)];
  Object.assign(list.style, { left: `${left}px`, top: `${top}px` });
}

class Readout {
  constructor(stage) {
    this.stage = stage;
    const { canvas } = stage;
    const aim = ({ offsetX, offsetY, pointerType }) =>
      this.aim({ column: offsetX, row: offsetY, reach: REACH[pointerType] ?? REACH.mouse });
    canvas.onpointerdown = (event) => (event.isPrimary ? aim(event) : this.aim(null));
    canvas.onpointermove = (event) => {
      if (!event.buttons) return aim(event);
      const { column, row } = this.probe ?? {};
      if (Math.hypot(event.offsetX - column, event.offsetY - row) > SLIP) this.aim(null);
    };
    // A finger leaves as soon as it lifts, and what it read should stay.
    canvas.onpointerleave = ({ pointerType }) => pointerType === "mouse" && !this.sighted && this.aim(null);
    canvas.onblur = () => this.sighted && this.aim(null);
    stage.beforeDraw = () => this.refresh();
  }

  get sighted() {
    return this.probe?.reach === REACH.keys;
  }

  toggleSight() {
    this.aim(this.sighted ? null : { reach: REACH.keys });
  }

  aim(probe) {
    this.probe = probe;
    const before = this.stage.uniforms.hovered.value;
    this.refresh();
    if (this.stage.uniforms.hovered.value !== before) this.stage.redraw();
  }

  // Runs before every drawing, so that the values are always those of what is there now.
  refresh() {
    const { stage, probe } = this;
    if (this.sighted) Object.assign(probe, { column: stage.canvas.clientWidth / 2, row: stage.canvas.clientHeight / 2 });
    const found = probe && stage.frame && pick(stage, probe);
    stage.uniforms.hovered.value = found?.row ?? -1;
    const sight = stage.part("sight");
    sight.hidden = !this.sighted;
    // The ring goes to the voxel that it reads, which need not be in the very middle.
    const [column, row] = this.sighted && found?.gap !== undefined ? stage.toScreen(centreOf(stage.frame, found.row)) : [probe?.column, probe?.row];
    Object.assign(sight.style, { left: `${column}px`, top: `${row}px` });
    const box = probe && stage.frame && pickObject(stage, { ...probe, column, row });
    const rows = found ? describe(stage.scene, stage.frame, found, byId("colouring").selectedIndex) : [];
    if (box) rows.unshift(...box.facts.map((fact, number) => [...fact, number === 0]));
    if (rows.length) showReadout(stage.part("hover"), rows, { column, row });
    else stage.part("hover").hidden = true;
  }
}
