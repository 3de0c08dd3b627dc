// What lies under a place in the picture. Distances along a ray grow away from the viewer.

function rayThrough({ canvas, camera }, column, row) {
  // A pixel shows what lies at its middle.
  const [x, y] = [column, row].map((place) => (Math.floor(place * devicePixelRatio) + 0.5) / devicePixelRatio);
  const caster = new THREE.Raycaster();
  caster.setFromCamera(new THREE.Vector2((2 * x) / canvas.clientWidth - 1, 1 - (2 * y) / canvas.clientHeight), camera);
  return { start: caster.ray.origin.toArray(), heading: caster.ray.direction.toArray() };
}

// Where a ray enters the space in which normal . p <= limit for every plane, or Infinity.
function entry({ start, heading }, planes) {
  let [enter, leave] = [-Infinity, Infinity];
  for (const [x, y, z, limit] of planes) {
    const room = limit - (x * start[0] + y * start[1] + z * start[2]);
    const speed = x * heading[0] + y * heading[1] + z * heading[2];
    if (speed > 0) leave = Math.min(leave, room / speed);
    else if (speed < 0) enter = Math.max(enter, room / speed);
    else if (room < 0) return Infinity;
  }
  return enter <= leave ? enter : Infinity;
}

// The planes around each straight piece of a cube.
function piecesOf(frame, i) {
  const [low, high] = [-0.5, 0.5].map((side) => AXES.map((axis) => middleOf(frame, i, axis) + side * frame.size[axis]));
  const layer = [[0, 0, -1, -low[2]], [0, 0, 1, low[2] + heightOf(frame, i)]];
  if (!frame.polar) return [[[-1, 0, 0, -low[0]], [1, 0, 0, high[0]], [0, -1, 0, -low[1]], [0, 1, 0, high[1]], ...layer]];
  const angle = frame.size[1] / frame.chords;
  const plane = (turn, limit) => [Math.cos(turn), Math.sin(turn), 0, limit];
  return Array.from({ length: frame.chords }, (_, piece) => {
    const [first, middle, last] = [0, 0.5, 1].map((share) => low[1] + (piece + share) * angle);
    const chords = [plane(middle + Math.PI, -low[0] * Math.cos(angle / 2)), plane(middle, high[0] * Math.cos(angle / 2))];
    return [...chords, plane(first - Math.PI / 2, 0), plane(last + Math.PI / 2, 0), ...layer];
  });
}

// The first cube that the ray hits, and the one whose upright axis it passes closest by.
function castAtCubes({ frame, cubes, uniforms }, ray) {
  const { size, polar } = frame;
  const [{ x: floor, y: ceiling }, [hx, hy, hz]] = [uniforms.slice.value, ray.heading];
  const hit = { row: -1, distance: Infinity };
  const miss = { row: -1, gap: Infinity, distance: Infinity };
  for (let row = 0; row < (cubes.visible ? frame.count : 0); row++) {
    let [x, y, z] = [middleOf(frame, row, 0), middleOf(frame, row, 1), middleOf(frame, row, 2)];
    if (z < floor || z > ceiling) continue;
    const along = polar ? (x + size[0]) * size[1] : size[1];
    if (polar) [x, y] = [x * Math.cos(y), x * Math.sin(y)];
    x -= ray.start[0];
    y -= ray.start[1];
    z -= ray.start[2];
    const level = hx * hx + hy * hy;
    const crossing = level > 1e-6 ? (hz * (x * hx + y * hy)) / level : z;
    z = Math.min(Math.max(crossing, z - size[2] / 2), z - size[2] / 2 + heightOf(frame, row));
    const distance = x * hx + y * hy + z * hz;
    const apart = Math.sqrt((x - distance * hx) ** 2 + (y - distance * hy) ** 2 + (z - distance * hz) ** 2);
    const gap = apart - Math.min(size[0], along) / 2;
    if (gap < miss.gap - 1e-3 * size[0] || (gap < miss.gap + 1e-3 * size[0] && distance < miss.distance)) {
      Object.assign(miss, { row, gap, distance });
    }
    if (apart > size[0] + along) continue;
    const enter = Math.min(...piecesOf(frame, row).map((planes) => entry(ray, planes)));
    if (enter < hit.distance) Object.assign(hit, { row, distance: enter });
  }
  return { hit, miss };
}

function castAtSlice({ frame: { space }, scene, sheets, layer }, { start, heading }) {
  if (!space) return null;
  const distance = (sheets.free.position.z - start[2]) / heading[2];
  const [x, y] = [0, 1].map((axis) => Math.floor((start[axis] + distance * heading[axis] - space.base[axis]) / space.size[axis]));
  if (!(x >= 0 && x < space.shape[0] && y >= 0 && y < space.shape[1])) return null;
  const code = space.state[(layer * space.shape[1] + y) * space.shape[0] + x];
  const state = scene.states.find((each) => each.code === code && sheets[each.name].visible);
  return state && { cell: [x, y, layer], state: state.name };
}

// What is hit exactly, or else the closest cube within `reach` pixels. The slice lets cubes show through.
function pick(stage, { column, row, reach }) {
  const ray = rayThrough(stage, column, row);
  const { hit, miss } = castAtCubes(stage, ray);
  if (hit.row >= 0) return hit;
  return castAtSlice(stage, ray) ?? (miss.row >= 0 && miss.gap <= reach * stage.uniforms.pixel.value ? miss : null);
}
