// The three.js side: cubes, points, the slice, the sensor's path, the grid's box and the camera.

const AXIS_COLOURS = { x: "#ff7b72", y: "#7ee787", z: "#79c0ff" };
const vector = (values) => new THREE.Vector3(...values);
const colourUniform = (rgb) => ({ value: vector(rgb).divideScalar(255) });
const geometryOf = (xyz) => new THREE.BufferGeometry().setAttribute("position", new THREE.BufferAttribute(xyz, 3));
const cornersOf = (box) => [0, 1, 2, 3, 4, 5, 6, 7].map((n) => vector(AXES.map((axis) => box[(n >> axis) & 1][axis])));

const DOUBLE_SIDE = 2;
const IDLE_MILLISECONDS = 3000;

// A GPU keeps a geometry's buffers until it is told to let go.
function reshape(object, geometry) {
  object.geometry.dispose();
  object.geometry = geometry;
}

// The second pane is a copy of the first, whose ids end in -2.
function addPane(first) {
  const pane = first.cloneNode(true);
  for (const part of pane.querySelectorAll("[id]")) part.id += "-2";
  first.after(pane);
  document.body.classList.add("pair");
  return pane;
}

class Stage {
  // A stage that stands `beside` another shares its camera.
  constructor(pane, scene, beside) {
    const canvas = pane.querySelector("canvas");
    Object.assign(this, { pane, canvas, scene, beforeDraw() {}, afterDraw() {} });
    this.all = beside?.all ?? [];
    this.all.push(this);
    this.renderer = this.newRenderer();
    this.world = new THREE.Scene();
    this.radius = vector(scene.frame[1]).distanceTo(vector(scene.frame[0]));
    this.camera = beside?.camera ?? new THREE.OrthographicCamera(-1, 1, 1, -1, -20 * this.radius, 20 * this.radius);
    this.camera.up.set(0, 0, 1);
    this.controls = new THREE.OrbitControls(this.camera, canvas);
    if (beside) this.controls.target = beside.controls.target;
    this.controls.zoomToCursor = true;
    this.controls.addEventListener("change", () => this.redraw());
    this.uniforms = {
      base: { value: vector([0, 0, 0]) },
      size: { value: vector(scene.size) },
      polar: { value: false },
      opacity: { value: 1 },
      slice: { value: new THREE.Vector2(-1e38, 1e38) },
      pixel: { value: 1 },
      ratio: { value: 1 },
      hovered: { value: -1 },
    };
    this.cubes = this.addShaded(THREE.Mesh, CUBE_SHADERS);
    this.points = Object.fromEntries(scene.fates.map((fate) => [fate.name, this.addPoints(fate)]));
    this.sheets = Object.fromEntries(scene.states.map((state) => [state.name, this.addSheet(state)]));
    this.path = this.addPath();
    this.lines = this.addBox();
    new ResizeObserver(() => this.redraw()).observe(canvas);
    canvas.addEventListener("webglcontextrestored", () => this.redraw());
  }

  part(name) {
    return this.pane.querySelector(`.${name}`);
  }

  newRenderer() {
    return new THREE.WebGLRenderer({ canvas: this.scene.isInline ? undefined : this.canvas, antialias: true, alpha: true });
  }

  add(object) {
    object.frustumCulled = false;
    this.world.add(object);
    return object;
  }

  addShaded(Kind, shaders, own = {}, settings = {}) {
    const material = new THREE.ShaderMaterial({ ...shaders, ...settings, uniforms: { ...this.uniforms, ...own } });
    return this.add(new Kind(geometryOf(new Float32Array()), material));
  }

  addPoints({ name, colour, on_top }) {
    // Points inside a cube are moved towards the viewer, just far enough to show on it.
    const lift = { value: on_top || name === "kept" ? 1 : 0 };
    return this.addShaded(THREE.Points, POINT_SHADERS, { colour: colourUniform(colour), least: { value: 3 }, lift });
  }

  addSheet({ colour }) {
    const own = { colour: colourUniform(colour), solid: { value: true } };
    return this.addShaded(THREE.Mesh, HATCH_SHADERS, own, { side: DOUBLE_SIDE });
  }

  // The line, its stops, and the stop of the frame on show. Nothing hides them.
  addPath() {
    const colour = colourUniform(this.scene.pathColour);
    const over = { transparent: true, depthTest: false };
    const dots = (width) => this.addShaded(THREE.Points, SENSOR_SHADERS, { colour, width: { value: width } }, over);
    const parts = [this.addShaded(THREE.LineSegments, SHEET_SHADERS, { colour }, over), dots(8), dots(16)];
    parts.forEach((part, number) => (part.renderOrder = 1 + number));
    return parts;
  }

  // The grid's edges, and the axes from the lowest corner of its box.
  addBox() {
    const corners = cornersOf(this.scene.box);
    const segments = (ends, color) => {
      const geometry = new THREE.BufferGeometry().setFromPoints(ends);
      return this.add(new THREE.LineSegments(geometry, new THREE.LineBasicMaterial({ color })));
    };
    return [
      segments(this.scene.outline.map(vector), "#56637d"),
      ...AXES.map((axis) => segments([corners[0], corners[1 << axis]], AXIS_COLOURS[this.scene.axes[axis]])),
    ];
  }

  setFrame(frame) {
    this.frame = frame;
    this.uniforms.base.value.set(...frame.base);
    this.uniforms.size.value.set(...frame.size);
    this.uniforms.polar.value = Boolean(frame.polar);
    const cubes = new THREE.InstancedBufferGeometry().copy(new THREE.BoxGeometry(1, 1, 1, 1, frame.chords, 1));
    cubes.instanceCount = frame.count;
    cubes.setAttribute("cube", new THREE.InstancedBufferAttribute(frame.cubes, 3));
    cubes.setAttribute("fill", new THREE.InstancedBufferAttribute(frame.fills ?? new Float32Array(frame.count).fill(1), 1));
    cubes.setAttribute("colour", new THREE.InstancedBufferAttribute(new Uint8Array(3 * frame.count), 3, true));
    reshape(this.cubes, cubes);
    for (const [name, object] of Object.entries(this.points)) {
      const xyz = frame.points[name] ?? new Float32Array();
      object.material.uniforms.least.value = xyz.length > 6000 ? 1.3 : 3;
      reshape(object, geometryOf(xyz));
    }
    this.redraw();
  }

  setPath(stops, current) {
    const parts = [stops.slice(1).flatMap((stop, i) => [stops[i], stop]), stops, current];
    parts.forEach((part, number) => reshape(this.path[number], geometryOf(new Float32Array(part.flat()))));
  }

  // The slice through the frame's free and unknown space, inside the layer at `height`.
  setSheets(height, solid) {
    const { space } = this.frame;
    this.layer = space && layerAt(space, height);
    for (const { name, code } of this.scene.states) {
      const sheet = this.sheets[name];
      reshape(sheet, geometryOf(space ? sheetOf(space, this.layer, code) : new Float32Array()));
      sheet.position.z = space ? space.base[2] + (this.layer + 0.25) * space.size[2] : 0;
      sheet.material.uniforms.solid.value = solid;
    }
    this.redraw();
  }

  setColours(colours) {
    this.cubes.geometry.attributes.colour.set(colours).needsUpdate = true;
    this.redraw();
  }

  // Angles in degrees: the turn from looking along +y towards +x, and the height above the horizon.
  aim(turn, lift) {
    const [a, e] = [turn, Math.min(Math.max(lift, -89.999), 89.999)].map((degrees) => (degrees * Math.PI) / 180);
    const towards = vector([-Math.cos(e) * Math.sin(a), -Math.cos(e) * Math.cos(a), Math.sin(e)]);
    this.camera.position.copy(this.controls.target).addScaledVector(towards, this.radius);
    this.controls.update();
    this.camera.updateMatrixWorld();
    this.redraw();
  }

  look(turn, lift, box) {
    const { camera, controls, canvas } = this;
    controls.target.copy(vector(box[0]).add(vector(box[1])).divideScalar(2));
    this.aim(turn, lift);
    const seen = cornersOf(box).map((corner) => corner.applyMatrix4(camera.matrixWorldInverse));
    const aspect = canvas.clientWidth / canvas.clientHeight;
    camera.zoom = 0.88 / Math.max(...seen.flatMap(({ x, y }) => [x / aspect, y]));
    this.redraw();
  }

  // By degrees, as in `aim`.
  turn(across, up) {
    const { camera } = this;
    const turn = Math.atan2(-camera.matrixWorld.elements[1], camera.matrixWorld.elements[0]);
    const lift = Math.asin(Math.min(camera.matrixWorld.elements[10], 1));
    this.aim((turn * 180) / Math.PI + across, (lift * 180) / Math.PI + up);
  }

  // By pixels.
  pan(right, up) {
    const { camera, controls } = this;
    const shift = vector([right, up, 0]).applyQuaternion(camera.quaternion).multiplyScalar(this.uniforms.pixel.value);
    camera.position.add(shift);
    controls.target.add(shift);
    this.redraw();
  }

  zoom(factor) {
    this.camera.zoom *= factor;
    this.redraw();
  }

  // Draws once, at the next frame: an idle page costs nothing.
  redraw() {
    for (const stage of this.all) stage.pending ??= requestAnimationFrame(() => stage.draw());
  }

  draw() {
    this.pending = null;
    const { camera } = this;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!width || !height) return;
    [camera.left, camera.right] = [-width / height, width / height];
    camera.updateProjectionMatrix();
    camera.updateMatrixWorld();
    this.uniforms.pixel.value = 2 / camera.zoom / height;
    this.uniforms.ratio.value = devicePixelRatio;
    this.beforeDraw();
    if (this.scene.isInline && this.renderer.getContext().isContextLost()) {
      this.renderer.dispose();
      Object.assign(this, { renderer: this.newRenderer(), shape: null });
    }
    const shape = [width, height, devicePixelRatio].join();
    if (shape !== this.shape) this.renderer.setDrawingBufferSize(width, height, devicePixelRatio);
    this.shape = shape;
    this.renderer.render(this.world, camera);
    if (this.scene.isInline) this.keepCopy();
    this.afterDraw();
  }

  // A browser allows a notebook about 16 WebGL contexts, so an idle drawing keeps only its pixels.
  keepCopy() {
    const { canvas, renderer } = this;
    Object.assign(canvas, { width: renderer.domElement.width, height: renderer.domElement.height });
    canvas.getContext("2d").drawImage(renderer.domElement, 0, 0);
    clearTimeout(this.release);
    this.release = setTimeout(() => renderer.getContext().isContextLost() || renderer.forceContextLoss(), IDLE_MILLISECONDS);
  }

  toScreen(xyz) {
    const { x, y } = vector(xyz).project(this.camera);
    return [((1 + x) / 2) * this.canvas.clientWidth, ((1 - y) / 2) * this.canvas.clientHeight];
  }
}
