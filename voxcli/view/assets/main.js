// Connects the controls to the stage.

function connectColours(scene, stage) {
  const select = byId("colouring");
  select.append(...scene.colourings.map(({ title }) => element("option", "", title)));
  select.selectedIndex = scene.colouring;
  select.onchange = () => {
    const colouring = scene.colourings[select.selectedIndex];
    stage.setColours(paint(scene, colouring));
    if (scene.count) showLegend(scene, colouring);
  };
  select.onchange();
}

// The sliders count layers of cubes. At its end, a slider cuts nothing off.
function connectSlice(scene, stage) {
  const [floor, ceiling] = [byId("floor"), byId("ceiling")];
  const height = scene.size[2];
  const [lowest, highest] = scene.focus.map((corner) => Math.round(corner[2] / height));
  Object.assign(floor, { min: lowest, max: highest - 1, value: lowest });
  Object.assign(ceiling, { min: lowest + 1, max: highest, value: highest });
  const apply = () => {
    const [low, high] = [floor.valueAsNumber, ceiling.valueAsNumber];
    stage.uniforms.slice.value.set(low > lowest ? low * height : -1e38, high < highest ? high * height : 1e38);
    byId("slice").value = [low, high].map((layer) => formatCoordinate(scene, 2, layer * height)).join(" to ");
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
  apply();
}

function connectLayers(scene, stage) {
  const connect = (checkbox, objects) => {
    checkbox.onchange = () => {
      for (const object of objects) object.visible = checkbox.checked;
      stage.redraw();
    };
    checkbox.onchange();
  };
  connect(byId("show-cubes"), [stage.cubes]);
  connect(byId("show-box"), stage.lines);
  for (const fate of scene.fates.filter((each) => each.points)) {
    const checkbox = element("input", "");
    Object.assign(checkbox, { type: "checkbox", id: `show-${fate.name}`, checked: fate.name !== "kept" });
    const title = fate.name === "kept" ? "kept points" : fate.title;
    byId("layers").append(element("label", "", checkbox, swatch(fate.colour), title, element("span", "count", fate.count)));
    connect(checkbox, [stage.addPoints(fate)]);
  }
}

function connectViews(scene, stage) {
  const views = {
    oblique: [...scene.oblique, scene.close],
    top: [0, 90, scene.frame],
    front: [0, 0, scene.frame],
    side: [-90, 0, scene.frame],
  };
  for (const [id, view] of Object.entries(views)) byId(id).onclick = () => stage.look(...view);
  stage.look(...views.oblique);
}

function connectHover(scene, stage) {
  const hover = (found, column, row) => {
    showHover(found < 0 ? [] : describe(scene, found), column, row);
    if (found !== stage.uniforms.hovered.value) stage.redraw();
    stage.uniforms.hovered.value = found;
  };
  stage.canvas.onpointermove = ({ offsetX, offsetY, buttons }) =>
    hover(buttons ? -1 : stage.pick(offsetX, offsetY), offsetX, offsetY);
  stage.canvas.onpointerleave = () => hover(-1, 0, 0);
}

const addNote = (note) => byId("notes").append(element("p", "", note));

try {
  const scene = await loadScene();
  document.title = `${scene.title} - voxcli`;
  byId("title").textContent = scene.title;
  const undrawn = scene.fates.filter(({ name, points }) => name !== "kept" && !points);
  fillList(byId("facts"), [...scene.facts, ...undrawn.map(({ title, count }) => [title, count])]);
  scene.notes.forEach(addNote);
  const stage = new Stage(byId("stage"), scene, () => {
    byId("labels").replaceChildren(...(byId("show-box").checked ? axisLabels(stage) : []));
    document.body.ariaBusy = "false";
  });
  for (const connect of [connectColours, connectSlice, connectLayers, connectViews, connectHover]) connect(scene, stage);
} catch (error) {
  addNote(`this browser cannot draw the page (${error.message}); turn on WebGL, or use voxcli view -o view.png`);
  document.body.ariaBusy = "false";
  throw error;
}
