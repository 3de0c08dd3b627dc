// Connects the controls to the stage. Some `connect` functions return what applies their control to a new frame.

function connectColours(scene, stage) {
  const select = byId("colouring");
  select.append(...scene.colourings.map(({ title }) => element("option", "", title)));
  select.selectedIndex = scene.colouring;
  const apply = () => {
    const number = select.selectedIndex;
    stage.setColours(paint(scene, scene.colourings[number], stage.frame.values[number], stage.frame.count));
    if (scene.frames.some(({ voxels }) => voxels)) showLegend(scene, scene.colourings[number]);
  };
  return (select.onchange = apply);
}

// The sliders count layers of cubes. At its end, the top or bottom one cuts nothing off.
function connectHeights(scene, stage) {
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
    stage.uniforms.slice.value.set(low > lowest ? low * height : -1e38, high < highest ? high * height : 1e38);
    const [from, to] = [low, high].map((end) => formatCoordinate(scene, 2, end * height));
    const uncut = low > lowest ? `from ${from}` : high < highest ? `up to ${to}` : "all";
    byId("slice").value = low > lowest && high < highest ? `${from} to ${to}` : uncut;
    floor.disabled = ceiling.disabled = fixed || alone.checked;
    if (space) {
      stage.setSheets(space.base[2] + (layer.valueAsNumber + 0.5) * space.size[2], alone.checked);
      const own = stage.frame.space;
      const [bottom, top] = [0, 1].map((side) => own && own.base[2] + (stage.layer + side) * own.size[2]);
      byId("layer-height").value = own ? span(bottom, top) : "";
      if (own && alone.checked) {
        stage.uniforms.slice.value.set(bottom, top + 1e-3 * height);
        byId("slice").value = span(bottom, top);
      }
    }
    stage.redraw();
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

function connectSwitch(stage, checkbox, objects) {
  checkbox.onchange = () => {
    for (const object of objects) object.visible = checkbox.checked;
    stage.redraw();
  };
  checkbox.onchange();
}

function connectLayers(scene, stage) {
  const connect = (checkbox, objects) => connectSwitch(stage, checkbox, objects);
  const shown = (name) => !scene.hidden.includes(name);
  const hasSpace = scene.frames.some(({ space }) => space);
  connect(addSwitch("cubes", hasSpace ? "occupied" : "voxels", null, shown("occupied")), [stage.cubes]);
  for (const { name, colour } of hasSpace ? scene.states : []) {
    connect(addSwitch(name, name, colour, shown(name)), [stage.sheets[name]]);
  }
  if (scene.frames.some(({ path }) => path?.length)) {
    connect(addSwitch("path", "the sensor's path", scene.pathColour, shown("path")), stage.path);
  }
  connect(addSwitch("box", "the grid's box and axes", null, true), stage.lines);
  for (const { name, title, colour } of scene.fates) {
    connect(addSwitch(name, name === "kept" ? "kept points" : title, colour, name !== "kept"), [stage.points[name]]);
  }
}

// Frames of one posed scan each are stops on one path. Any other frame has its own.
function connectPath(scene, stage) {
  const paths = scene.frames.map(({ path }) => path ?? []);
  const shared = paths.length > 1 && paths.every((path) => path.length < 2);
  return () => stage.setPath(shared ? paths.flat() : stage.frame.path, shared ? stage.frame.path : []);
}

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
  fillList(byId("facts"), scene.frames[0].facts ?? []); // these show even with no WebGL
  const stage = new Stage(byId("stage"), scene);
  connectLayers(scene, stage);
  const controls = [connectColours, connectHeights, connectPath, connectObjects].map((connect) => connect(scene, stage));
  const notes = () => [...scene.notes, ...stage.frame.notes];
  const show = async (packed) => {
    stage.setFrame(await loadFrame(scene, packed));
    for (const apply of controls) apply();
    showCounts(stage.frame);
    showNotes(notes());
  };
  const player = scene.frames.length > 1 && new Player(scene.frames, show);
  await (player ? player.seek(0) : show(scene.frames[0]));
  connectViews(scene, stage);
  connectKeys(stage, new Readout(stage), player);
  stage.canvas.addEventListener("webglcontextlost", () => showNotes(["the browser took the GPU away; if the picture stays blank, reload"]));
  stage.canvas.addEventListener("webglcontextrestored", () => showNotes(notes()));
  stage.afterDraw = () => {
    showLabels(stage, [...objectLabels(stage), ...(byId("show-box").checked ? axisLabels(stage) : [])]);
    document.body.ariaBusy = "false";
  };
}

try {
  await start();
} catch (error) {
  showNotes([`this browser cannot draw the page (${error.message}); turn on WebGL, or use voxcli view -o view.png`]);
  document.body.ariaBusy = "false";
  throw error;
}
