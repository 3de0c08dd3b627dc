// Bounding boxes, which are drawn over everything else, and their captions.

// Returns what puts in the boxes of a new frame.
function connectObjects(scene, stages) {
  const drawn = scene.objectKinds.flatMap(({ name, title, colour }) => {
    const over = { transparent: true, depthTest: false };
    const own = stages.map((stage) => stage.addShaded(THREE.LineSegments, SHEET_SHADERS, { colour: colourUniform(colour) }, over));
    connectSwitch(stages, addSwitch(name, title, colour, true), (stage, side) => own[side]);
    return own.map((lines, side) => [name, lines, stages[side]]);
  });
  return () => {
    for (const [name, lines, stage] of drawn) {
      const own = stage.frame.objects.filter(({ kind }) => kind === name);
      reshape(lines, geometryOf(new Float32Array(own.flatMap((box) => box.lines))));
    }
  };
}

// Those with no voxel come first, and so get the places where captions would cover each other.
function shownObjects({ scene, frame }) {
  const kinds = scene.objectKinds.filter(({ name }) => byId(`show-${name}`).checked).reverse();
  return kinds.flatMap(({ name, colour }) => frame.objects.filter(({ kind }) => kind === name).map((box) => ({ ...box, colour })));
}

// The first four of a box's edges run along its length, and end in all its corners.
const cornersOnScreen = (stage, { lines }) => Array.from({ length: 8 }, (_, i) => stage.toScreen(lines.slice(3 * i, 3 * i + 3)));

function objectLabels(stage) {
  const labels = [];
  for (const box of shownObjects(stage)) {
    if (labels.length === stage.scene.captions.most) break;
    const corners = cornersOnScreen(stage, box);
    const [[left, right], [top, bottom]] = [0, 1].map((k) => [Math.min, Math.max].map((end) => end(...corners.map((corner) => corner[k]))));
    if (right < 0 || bottom < 0 || left > stage.canvas.clientWidth || top > stage.canvas.clientHeight) continue;
    const label = element("span", "object", box.caption);
    Object.assign(label.style, { left: `${(left + right) / 2}px`, top: `${top - 10}px`, color: `rgb(${box.colour})` });
    labels.push(label);
  }
  return labels;
}

// The smallest box that lies within `reach` pixels of a place in the picture.
function pickObject(stage, { column, row, reach }) {
  const ray = rayThrough(stage, column, row);
  const margin = (Number.isFinite(reach) ? reach + 1 : 0) * stage.uniforms.pixel.value;
  let found = null;
  for (const box of shownObjects(stage)) {
    // The lowest corner, and the ends of the three edges that leave it.
    const [corner, ...ends] = [0, 3, 27, 51].map((start) => vector(box.lines.slice(start, start + 3)));
    const edges = ends.map((end) => end.sub(corner));
    const size = edges[0].length() + edges[1].length() + edges[2].length();
    const planes = edges.flatMap((edge) => {
      const normal = edge.clone().normalize();
      const start = normal.dot(corner);
      return [[...normal, start + edge.length() + margin], [...normal.negate(), margin - start]];
    });
    if (edges.every((edge) => edge.length()) && entry(ray, planes) < Infinity && !(found?.size <= size)) found = { ...box, size };
  }
  return found;
}
