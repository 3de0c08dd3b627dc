// The scene and its frames as page.py packed them. Positions are relative to the scene's `origin`.

const ARRAYS = {
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, int32: Int32Array,
  float32: Float32Array, float64: Float64Array,
};
const AXES = [0, 1, 2];

async function unpack({ type, deflated }) {
  const text = atob(deflated);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const width = ARRAYS[type].BYTES_PER_ELEMENT;
  const count = planes.length / width;
  const bytes = new Uint8Array(planes.length);
  for (let plane = 0; plane < width; plane++) {
    for (let i = 0; i < count; i++) bytes[i * width + plane] = planes[plane * count + i];
  }
  return new ARRAYS[type](bytes.buffer);
}

function interleave(columns, convert) {
  const xyz = new Float32Array(columns[0].length * 3);
  for (const axis of AXES) columns[axis].forEach((value, i) => (xyz[3 * i + axis] = convert(value, axis)));
  return xyz;
}

// Only the frame on show is unpacked. One that could not be read has no cubes.
async function loadFrame(scene, packed) {
  const blank = { base: [0, 0, 0], size: scene.size, chords: 1, facts: [], tallies: {}, path: [], objects: [] };
  const frame = { ...blank, ...packed, count: 0, cubes: new Float32Array(), fills: null, points: {} };
  if (!packed.cells) return { ...frame, values: scene.colourings.map(() => new Uint8Array()) };
  frame.cells = await Promise.all(packed.cells.map(unpack));
  frame.count = frame.cells[0].length;
  // Counted in cubes from the frame's `base`: whole numbers, which float32 holds exactly.
  frame.cubes = interleave(frame.cells, (cell, axis) => Math.floor(cell / frame.step[axis]) - frame.middle[axis]);
  frame.fills = packed.fills && (await unpack(packed.fills)); // how much of its cell's height each column takes
  const heights = () => Float64Array.from(frame.cells[2], (_, i) => scene.origin[2] + middleOf(frame, i, 2));
  frame.values = await Promise.all(packed.values.map((values) => (values ? values.type && unpack(values) : heights())));
  for (const [name, { low, unit, axes }] of Object.entries(packed.points)) {
    const columns = await Promise.all(axes.map(unpack));
    frame.points[name] = interleave(columns, (value, axis) => low[axis] + value * unit[axis]);
  }
  if (packed.space) frame.space = { ...packed.space, state: await unpack(packed.space.state) };
  return frame;
}

// Along one of the grid's own axes, which are radius, angle and z if the frame is `polar`.
const middleOf = ({ base, cubes, size }, i, axis) => base[axis] + (cubes[3 * i + axis] + 0.5) * size[axis];

const heightOf = ({ fills, size }, i) => (fills ? fills[i] : 1) * size[2];

// Of the voxel itself, which on a coarsened page is only a part of its cube.
function centreOf(frame, i) {
  const { base, cells, step, middle, size } = frame;
  const [first, second, z] = AXES.map((axis) => base[axis] + ((cells[axis][i] + 0.5) / step[axis] - middle[axis]) * size[axis]);
  return frame.polar ? [first * Math.cos(second), first * Math.sin(second), z] : [first, second, z];
}

// Red, green and blue for each cube. A frame may lack the `values` that others have.
function paint({ ramp, missing }, { scale, domain, palette }, values, count) {
  if (!values) return new Uint8Array(3 * count).map((_, i) => missing.colour[i % 3]);
  if (scale === "rgb") return values;
  const warp = scale === "log" ? Math.log : Number;
  const [low, high] = (domain ?? []).map(warp);
  const colourOf = (value) => {
    if (scale === "classes") return palette[value];
    if (!Number.isFinite(value)) return missing.colour;
    const fraction = high > low ? (warp(value) - low) / (high - low) : 0.5;
    return ramp[Math.round(255 * Math.min(Math.max(fraction, 0), 1))];
  };
  const colours = new Uint8Array(3 * values.length);
  values.forEach((value, i) => colours.set(colourOf(value), 3 * i));
  return colours;
}

// The layer of an occupancy grid that holds the height `z`, or else the nearest.
function layerAt({ base, size, shape }, z) {
  return Math.min(Math.max(Math.floor((z - base[2]) / size[2]), 0), shape[2] - 1);
}

// Two flat triangles for each run of cells along x that are in one state.
function sheetOf({ state, shape: [columns, rows], base, size }, layer, code) {
  const corners = [];
  for (let row = 0; row < rows; row++) {
    const first = (layer * rows + row) * columns;
    for (let start = 0, end = 0; start < columns; start = ++end) {
      while (end < columns && state[first + end] === code) end++;
      if (end === start) continue;
      const [x0, x1] = [start, end].map((column) => base[0] + column * size[0]);
      const [y0, y1] = [row, row + 1].map((line) => base[1] + line * size[1]);
      corners.push(x0, y0, 0, x1, y0, 0, x1, y1, 0, x0, y0, 0, x1, y1, 0, x0, y1, 0);
    }
  }
  return new Float32Array(corners);
}

function formatNumber(value, digits = 12) {
  return String(Number(value.toPrecision(digits)));
}

// With y up, the second axis is z, and runs backwards.
const signOf = ({ axes }, axis) => (axis === 1 && axes[1] === "z" ? -1 : 1);

function formatCoordinate(scene, axis, relative) {
  const decimals = Math.min(Math.max(3 - Math.floor(Math.log10(scene.size[axis])), 0), 100);
  return String(Number((signOf(scene, axis) * (scene.origin[axis] + relative)).toFixed(decimals)));
}

function describePlace(scene, { order, polar, depth }, cell, centre) {
  const [axes, xyz] = [order, "xyz"].map((names) => [...names].map((name) => scene.axes.indexOf(name)));
  const names = polar ? ["radius", "angle", "z"] : scene.axes;
  const stored = (axis) => (signOf(scene, axis) < 0 ? depth - 1 - cell[axis] : cell[axis]);
  return [
    [`coords (${axes.map((axis) => names[axis]).join(", ")})`, axes.map(stored).join(", ")],
    ["centre (x, y, z)", xyz.map((axis) => formatCoordinate(scene, axis, centre[axis])).join(", ")],
  ];
}

// Names and values for what `pick` found: the voxel in a `row`, or a `cell` of the slice.
// A third item marks the value of the colouring with the number `coloured`.
function describe(scene, frame, { row, cell, state }, coloured) {
  if (cell) {
    const { base, size, step } = frame.space;
    const centre = AXES.map((axis) => base[axis] + (cell[axis] + 0.5 / step[axis]) * size[axis]);
    return [...describePlace(scene, frame, AXES.map((axis) => cell[axis] * step[axis]), centre), ["state", state]];
  }
  const rows = describePlace(scene, frame, frame.cells.map((column) => column[row]), centreOf(frame, row));
  if (frame.space) rows.push(["state", "occupied"]);
  scene.colourings.forEach(({ name, title, scale, names }, number) => {
    const values = frame.values[number];
    const add = (label, text) => rows.push([label, text, number === coloured]);
    if (!values) return;
    if (name === "height" && !frame.fills) rows[1].push(number === coloured); // the centre
    else if (name === "count") add("points", String(values[row]));
    else if (scale === "classes") add(title, names[values[row]]);
    else if (scale === "linear") add(title, formatNumber(values[row], values instanceof Float32Array ? 7 : 15));
  });
  return rows;
}
