// Bounding boxes, which are drawn over everything else, and their captions.

// Returns what puts in the boxes of a new frame.
function connectObjects(scene, stage) {
  const drawn = scene.objectKinds.map(({ name, title, colour }) => {
    const over = { transparent: true, depthTest: false };
    const lines = stage.addShaded(THREE.LineSegments, SHEET_SHADERS, { colour: colourUniform(colour) }, over);
    connectSwitch(stage, addSwitch(name, title, colour, true), [lines]);
    return [name, lines];
  });
  return () => {
    for (const [name, lines] of drawn) {
      const own = stage.frame.objects.filter(({ kind }) => kind === name);
      reshape(lines, geometryOf(new Float32Array(own.flatMap((box) => box.lines))));
    }
  };
}

// Those of boxes with no voxel come first, and so stay where captions would cover each other.
function objectLabels(stage) {
  const shown = stage.scene.objectKinds.filter(({ name }) => byId(`show-${name}`).checked).reverse();
  return shown.flatMap(({ name, colour }) =>
    stage.frame.objects
      .filter(({ kind }) => kind === name)
      .map(({ caption, top }) => {
        const [label, [x, y]] = [element("span", "object", caption), stage.toScreen(top)];
        Object.assign(label.style, { left: `${x}px`, top: `${y - 14}px`, color: `rgb(${colour})` });
        return label;
      }),
  );
}
