// The scene as page.py packed it. Positions are relative to `origin`.

const ARRAYS = {
  uint8: Uint8Array, uint16: Uint16Array, int32: Int32Array, float32: Float32Array, float64: Float64Array,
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

async function loadScene() {
  const scene = JSON.parse(document.getElementById("data").textContent);
  scene.cells = await Promise.all(scene.cells.map(unpack));
  scene.count = scene.cells[0].length;
  // Counted in cubes from the origin: whole numbers, which float32 holds exactly.
  scene.cubes = interleave(scene.cells, (cell, axis) => Math.floor(cell / scene.step[axis]) - scene.middle[axis]);
  for (const colouring of scene.colourings) colouring.values = await unpack(colouring.values);
  for (const fate of scene.fates.filter((each) => each.points)) {
    const { low, unit, axes } = fate.points;
    fate.points = interleave(await Promise.all(axes.map(unpack)), (value, axis) => low[axis] + value * unit[axis]);
  }
  return scene;
}

// Red, green and blue for each cube.
function paint({ palettes, count }, { scale, domain, values }) {
  if (scale === "rgb") return values;
  const warp = scale === "log" ? Math.log : Number;
  const [low, high] = (domain ?? []).map(warp);
  const colourOf = (value) => {
    if (scale === "classes") return palettes.classes[value % palettes.classes.length];
    if (!Number.isFinite(value)) return palettes.missing;
    const fraction = high > low ? (warp(value) - low) / (high - low) : 0.5;
    return palettes.ramp[Math.round(255 * Math.min(Math.max(fraction, 0), 1))];
  };
  const colours = new Uint8Array(3 * count);
  values.forEach((value, i) => colours.set(colourOf(value), 3 * i));
  return colours;
}

function formatNumber(value, digits = 12) {
  return String(Number(value.toPrecision(digits)));
}

function formatCoordinate(scene, axis, relative) {
  const decimals = Math.min(Math.max(3 - Math.floor(Math.log10(scene.size[axis])), 0), 100);
  return String(Number((scene.origin[axis] + relative).toFixed(decimals)));
}

// Names and values for the voxel in row `i`.
function describe(scene, i) {
  const cell = [...scene.order].map((axis) => scene.cells["xyz".indexOf(axis)][i]);
  const centre = AXES.map((axis) => formatCoordinate(scene, axis, (scene.cubes[3 * i + axis] + 0.5) * scene.size[axis]));
  const rows = [[`coords (${[...scene.order].join(", ")})`, cell.join(", ")], ["centre (x, y, z)", centre.join(", ")]];
  for (const { name, title, scale, marks, values } of scene.colourings) {
    if (name === "count") rows.push(["points", String(values[i])]);
    else if (scale === "classes") rows.push([title, marks[values[i]]]);
    else if (name !== "height" && scale === "linear") {
      rows.push([title, formatNumber(values[i], values instanceof Float32Array ? 7 : 15)]);
    }
  }
  return rows;
}
