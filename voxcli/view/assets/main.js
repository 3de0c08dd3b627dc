// Connects the controls to the stages, of which two inputs have one each.
// Some `connect` functions return what applies their control to a new frame.

function connectColours(scene, stages) {
  const select = byId("colouring");
  select.append(...scene.colourings.map(({ title }) => element("option", "", title)));
  select.selectedIndex = scene.colouring;
  const apply = () => {
    const number = select.selectedIndex;
    for (const stage of stages) stage.setColours(paint(scene, scene.colourings[number], stage.frame.values[number], stage.frame.count));
    if (scene.frames.some(({ voxels }) => voxels)) showLegend(scene, scene.colourings[number]);
  };
  return (select.onchange = apply);
}

// The sliders count layers of cubes. At its end, the top or bottom one cuts nothing off.
function connectHeights(scene, stages) {
  const [floor, ceiling, layer, alone] = ["floor", "ceiling", "layer", "layer-alone"].map(byId);
  const height = scene.size[2];
  const span = (low, high) => [low, high].map((z) => formatCoordinate(scene, 2, z)).join(" to ");
  const [lowest, highest] = scene.focus.map((corner) => Math.round(corner[2] / height));
  const fixed = highest - lowest < 2 || !scene.frames.some(({ voxels }) => voxels);
  Object.assign(floor, { min: lowest, max: highest - 1, value: lowest });
  Object.assign(ceiling, { min: lowest + 1, max: highest, value: highest });

  // Fitted grids start at different heights, so the slider counts layers of one, as far as any reaches.
  const spaces = scene.frames.flatMap(({ space }) => space ?? []);
  const space = spaces.find(({ isAsAsked }) => isAsAsked);
  if (space) {
    const layerOf = (z) => Math.round((z - space.base[2]) / space.size[2]);
    const min = Math.min(...spaces.map(({ base }) => layerOf(base[2])));
    const max = Math.max(...spaces.map(({ base, shape, size }) => layerOf(base[2] + shape[2] * size[2]))) - 1;
    Object.assign(layer, { min, max, value: space.layer, disabled: max <= min });
  }
  byId("occupancy").hidden = !space;

  const apply = () => {
    const [low, high] = [floor.valueAsNumber, ceiling.valueAsNumber];
    for (const { uniforms } of stages) uniforms.slice.value.set(low > lowest ? low * height : -1e38, high < highest ? high * height : 1e38);
    const [from, to] = [low, high].map((end) => formatCoordinate(scene, 2, end * height));
    const uncut = low > lowest ? `from ${from}` : high < highest ? `up to ${to}` : "all";
    byId("slice").value = low > lowest && high < highest ? `${from} to ${to}` : uncut;
    floor.disabled = ceiling.disabled = fixed || alone.checked;
    if (space) {
      for (const stage of stages) stage.setSheets(space.base[2] + (layer.valueAsNumber + 0.5) * space.size[2], alone.checked);
      const sliced = stages.find(({ frame }) => frame.space);
      const own = sliced?.frame.space;
      const [bottom, top] = [0, 1].map((side) => own && own.base[2] + (sliced.layer + side) * own.size[2]);
      byId("layer-height").value = own ? span(bottom, top) : "";
      if (own && alone.checked) {
        for (const { uniforms } of stages) uniforms.slice.value.set(bottom, top + 1e-3 * height);
        byId("slice").value = span(bottom, top);
      }
    }
    stages[0].redraw();
  };
  floor.oninput = () => {
    ceiling.value = Math.max(ceiling.valueAsNumber, floor.valueAsNumber + 1);
    apply();
  };
  ceiling.oninput = () => {
    floor.value = Math.min(floor.valueAsNumber, ceiling.valueAsNumber - 1);
    apply();
  };
  return (layer.oninput = alone.onchange = apply);
}

// `partsOf` gives what the checkbox shows on a stage.
function connectSwitch(stages, checkbox, partsOf) {
  checkbox.onchange = () => {
    for (const object of stages.flatMap(partsOf)) object.visible = checkbox.checked;
    stages[0].redraw();
  };
  checkbox.onchange();
}

function connectLayers(scene, stages) {
  const connect = (checkbox, partsOf) => connectSwitch(stages, checkbox, partsOf);
  const shown = (name) => !scene.hidden.includes(name);
  const hasSpace = scene.frames.some(({ space }) => space);
  connect(addSwitch("cubes", hasSpace ? "occupied" : "voxels", null, shown("occupied")), ({ cubes }) => cubes);
  for (const { name, colour } of hasSpace ? scene.states : []) {
    connect(addSwitch(name, name, colour, shown(name)), ({ sheets }) => sheets[name]);
  }
  if (scene.frames.some(({ path }) => path?.length)) {
    connect(addSwitch("path", "the sensor's path", scene.pathColour, shown("path")), ({ path }) => path);
  }
  connect(addSwitch("box", "the grid's box and axes", null, true), ({ lines }) => lines);
  for (const { name, title, colour } of scene.fates) {
    connect(addSwitch(name, name === "kept" ? "kept points" : title, colour, name !== "kept"), ({ points }) => points[name]);
  }
}

// Frames of one posed scan each are stops on one path. Any other frame has its own.
function connectPath(scene, stages) {
  const paths = scene.frames.map(({ path }) => path ?? []);
  const shared = scene.plays && paths.every((path) => path.length < 2);
  return () => stages.forEach((stage) => stage.setPath(shared ? paths.flat() : stage.frame.path, shared ? stage.frame.path : []));
}

// In a notebook the wheel scrolls past a drawing, unless that has been clicked.
function zoomOnlyWithFocus({ canvas, controls }) {
  controls.enableZoom = false;
  canvas.addEventListener("pointerdown", () => canvas.focus({ preventScroll: true, focusVisible: false }));
  canvas.addEventListener("focus", () => (controls.enableZoom = true));
  canvas.addEventListener("blur", () => (controls.enableZoom = false));
  byId("zoom-hint").textContent = "click and scroll";
}

// A notebook may load a drawing that it does not yet show.
const untilLaidOut = (canvas) =>
  new Promise((done) => (canvas.clientHeight ? done() : new ResizeObserver(() => canvas.clientHeight && done()).observe(canvas)));

function connectViews(scene, stage) {
  const views = {
    oblique: [...scene.oblique, scene.close],
    top: [0, 90, scene.frame],
    front: [0, 0, scene.frame],
    side: [-90, 0, scene.frame],
  };
  for (const [id, view] of Object.entries(views)) byId(id).onclick = () => stage.look(...view);
  stage.look(...views[scene.opening]);
}

async function start() {
  const scene = JSON.parse(byId("data").textContent);
  document.title = `${scene.title} - voxcli`;
  byId("title").textContent = scene.title;
  const opening = scene.plays ? scene.frames.slice(0, 1) : scene.frames;
  showFacts(opening); // these show even with no WebGL
  const first = document.querySelector(".pane");
  const second = opening.length > 1 && addPane(first);
  const stages = [new Stage(first, scene)];
  if (second) stages.push(new Stage(second, scene, stages[0]));
  connectLayers(scene, stages);
  const controls = [connectColours, connectHeights, connectPath, connectObjects].map((connect) => connect(scene, stages));
  const ownNotes = (stage) => showNotes(stage.part("notes"), [...scene.notes, ...stage.frame.notes]);
  const show = async (...packed) => {
    const frames = await Promise.all(packed.map((each) => loadFrame(scene, each)));
    stages.forEach((stage, side) => stage.setFrame(frames[side]));
    for (const apply of controls) apply();
    showFacts(frames);
    stages.forEach(ownNotes);
  };
  const player = scene.plays && new Player(scene.frames, show);
  await (player ? player.seek(0) : show(...opening));
  await untilLaidOut(stages[0].canvas);
  connectViews(scene, stages[0]);
  connectKeys(stages.map((stage) => new Readout(stage)), player);
  for (const stage of stages) {
    Object.assign(stage.part("name"), { textContent: stage.frame.name, hidden: !second });
    if (scene.isInline) zoomOnlyWithFocus(stage);
    const lost = "the browser took the GPU away; if the picture stays blank, reload";
    stage.canvas.addEventListener("webglcontextlost", () => showNotes(stage.part("notes"), [lost]));
    stage.canvas.addEventListener("webglcontextrestored", () => ownNotes(stage));
    stage.afterDraw = () => {
      showLabels(stage, [...objectLabels(stage), ...(byId("show-box").checked ? axisLabels(stage) : [])]);
      document.body.ariaBusy = "false";
    };
    if (scene.isInline) stage.draw(); // even while it is scrolled out of sight, so that it can be printed
  }
}

try {
  await start();
} catch (error) {
  showNotes(byId("notes"), [`this browser cannot draw the page (${error.message}); turn on WebGL, or write a .png`]);
  document.body.ariaBusy = "false";
  throw error;
}
