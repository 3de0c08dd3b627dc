// The three.js side: cubes, points, the grid's box and the camera.

const CUBE_VERTEX = `
  uniform vec3 size;
  uniform vec2 slice;
  uniform float pixel, hovered;
  attribute vec3 cube, colour;
  varying vec3 lit, within;
  void main() {
    vec3 centre = (cube + 0.5) * size;
    // A cube smaller than a pixel would flicker in and out.
    vec3 corner = centre + position * max(size, 1.3 * pixel);
    bool sliced = centre.z < slice.x || centre.z > slice.y;
    gl_Position = sliced ? vec4(2, 2, 2, 1) : projectionMatrix * modelViewMatrix * vec4(corner, 1);
    float facing = normalize(normalMatrix * normal).z;
    float light = max(dot(abs(normal), vec3(0.64, 0.82, normal.z > 0.0 ? 1.0 : 0.5)), pow(abs(facing), 8.0));
    lit = float(gl_InstanceID) == hovered ? mix(colour, vec3(1), 0.7) : colour * light;
    within = position;
  }`;
const CUBE_FRAGMENT = `
  uniform vec3 size;
  uniform float pixel;
  varying vec3 lit, within;
  void main() {
    vec3 gaps = (0.5 - abs(within)) * size / pixel;
    float toEdge = max(min(gaps.x, gaps.y), min(max(gaps.x, gaps.y), gaps.z));
    float strength = clamp((min(size.x, min(size.y, size.z)) / pixel - 3.0) / 24.0, 0.0, 0.3);
    gl_FragColor = vec4(lit * (1.0 - strength * (1.0 - smoothstep(0.3, 1.2, toEdge))), 1);
  }`;
const POINT_VERTEX = `
  uniform vec2 slice;
  uniform vec3 size;
  uniform float pixel, ratio, least, lift;
  void main() {
    vec4 seen = modelViewMatrix * vec4(position, 1);
    seen.z += lift;
    gl_Position = position.z < slice.x || position.z > slice.y ? vec4(2, 2, 2, 1) : projectionMatrix * seen;
    gl_PointSize = ratio * clamp(min(size.x, size.y) / pixel / 6.0, least, 5.0);
  }`;
const POINT_FRAGMENT = `
  uniform vec3 colour;
  void main() { gl_FragColor = vec4(colour, 1); }`;

const AXIS_COLOURS = ["#ff7b72", "#7ee787", "#79c0ff"];
const vector = (values) => new THREE.Vector3(...values);
const cornersOf = (box) => [0, 1, 2, 3, 4, 5, 6, 7].map((n) => vector(AXES.map((axis) => box[(n >> axis) & 1][axis])));

class Stage {
  constructor(canvas, scene, afterDraw) {
    Object.assign(this, { canvas, scene, afterDraw });
    this.renderer = new THREE.WebGLRenderer({ canvas, antialias: true, alpha: true });
    this.world = new THREE.Scene();
    this.radius = vector(scene.frame[1]).distanceTo(vector(scene.frame[0]));
    this.camera = new THREE.OrthographicCamera(-1, 1, 1, -1, -20 * this.radius, 20 * this.radius);
    this.camera.up.set(0, 0, 1);
    this.controls = new THREE.OrbitControls(this.camera, canvas);
    this.controls.zoomToCursor = true;
    this.controls.addEventListener("change", () => this.redraw());
    this.uniforms = {
      size: { value: vector(scene.size) },
      slice: { value: new THREE.Vector2(-1e38, 1e38) },
      pixel: { value: 1 },
      ratio: { value: 1 },
      hovered: { value: -1 },
    };
    this.cubes = this.addCubes();
    this.lines = this.addBox();
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  add(object) {
    object.frustumCulled = false;
    this.world.add(object);
    return object;
  }

  addCubes() {
    const geometry = new THREE.InstancedBufferGeometry().copy(new THREE.BoxGeometry());
    geometry.instanceCount = this.scene.count;
    geometry.setAttribute("cube", new THREE.InstancedBufferAttribute(this.scene.cubes, 3));
    geometry.setAttribute("colour", new THREE.InstancedBufferAttribute(new Uint8Array(3 * this.scene.count), 3, true));
    const shaders = { vertexShader: CUBE_VERTEX, fragmentShader: CUBE_FRAGMENT, uniforms: this.uniforms };
    return this.add(new THREE.Mesh(geometry, new THREE.ShaderMaterial(shaders)));
  }

  addPoints({ name, points, colour, on_top }) {
    const geometry = new THREE.BufferGeometry().setAttribute("position", new THREE.BufferAttribute(points, 3));
    const uniforms = {
      ...this.uniforms,
      colour: { value: vector(colour).divideScalar(255) },
      least: { value: points.length > 6000 ? 1.3 : 3 },
      // Points inside a cube are moved towards the viewer, just far enough to show on it.
      lift: { value: on_top || name === "kept" ? vector(this.scene.size).length() : 0 },
    };
    const shaders = { vertexShader: POINT_VERTEX, fragmentShader: POINT_FRAGMENT, uniforms };
    return this.add(new THREE.Points(geometry, new THREE.ShaderMaterial(shaders)));
  }

  // The grid's box; its three edges from the lowest corner are the axes.
  addBox() {
    const corners = cornersOf(this.scene.box);
    const segments = (pairs, color) => {
      const geometry = new THREE.BufferGeometry().setFromPoints(pairs.flat().map((n) => corners[n]));
      return this.add(new THREE.LineSegments(geometry, new THREE.LineBasicMaterial({ color })));
    };
    const others = AXES.flatMap((axis) => [1, 2, 3, 4, 5, 6].map((n) => [n, n | (1 << axis)]));
    return [
      segments(others.filter(([start, end]) => start !== end), "#56637d"),
      ...AXES.map((axis) => segments([[0, 1 << axis]], AXIS_COLOURS[axis])),
    ];
  }

  setColours(colours) {
    this.cubes.geometry.attributes.colour.set(colours).needsUpdate = true;
    this.redraw();
  }

  // Angles in degrees: the turn from looking along +y towards +x, and the height above the horizon.
  look(turn, lift, box) {
    const [a, e] = [turn, Math.min(lift, 89.999)].map((degrees) => (degrees * Math.PI) / 180);
    const towards = vector([-Math.cos(e) * Math.sin(a), -Math.cos(e) * Math.cos(a), Math.sin(e)]);
    const { camera, controls, canvas } = this;
    controls.target.copy(vector(box[0]).add(vector(box[1])).divideScalar(2));
    camera.position.copy(controls.target).addScaledVector(towards, this.radius);
    controls.update();
    camera.updateMatrixWorld();
    const seen = cornersOf(box).map((corner) => corner.applyMatrix4(camera.matrixWorldInverse));
    const aspect = canvas.clientWidth / canvas.clientHeight;
    camera.zoom = 0.88 / Math.max(...seen.flatMap(({ x, y }) => [x / aspect, y]));
    this.redraw();
  }

  // Draws once, at the next frame: an idle page costs nothing.
  redraw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      const { camera, renderer } = this;
      const { clientWidth: width, clientHeight: height } = this.canvas;
      const shape = [width, height, devicePixelRatio].join();
      if (shape !== this.shape) renderer.setDrawingBufferSize(width, height, devicePixelRatio);
      this.shape = shape;
      [camera.left, camera.right] = [-width / height, width / height];
      camera.updateProjectionMatrix();
      this.uniforms.pixel.value = 2 / camera.zoom / height;
      this.uniforms.ratio.value = devicePixelRatio;
      renderer.render(this.world, camera);
      this.afterDraw();
    });
  }

  toScreen(xyz) {
    const { x, y } = vector(xyz).project(this.camera);
    return [((1 + x) / 2) * this.canvas.clientWidth, ((1 - y) / 2) * this.canvas.clientHeight];
  }

  // The row of the nearest cube under a pixel, or -1.
  pick(column, row) {
    if (!this.cubes.visible) return -1;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const caster = new THREE.Raycaster();
    caster.setFromCamera(new THREE.Vector2((2 * column) / width - 1, 1 - (2 * row) / height), this.camera);
    const start = caster.ray.origin.toArray();
    const slope = caster.ray.direction.toArray().map((part) => 1 / (part || 1e-12));
    const { cubes, size, count } = this.scene;
    const { slice, pixel } = this.uniforms;
    const reach = AXES.map((axis) => Math.abs(slope[axis]) * Math.max(size[axis] / 2, 2 * pixel.value));
    let [found, nearest] = [-1, Infinity];
    for (let i = 0; i < count; i++) {
      const z = (cubes[3 * i + 2] + 0.5) * size[2];
      if (z < slice.value.x || z > slice.value.y) continue;
      let enter = -Infinity;
      let leave = Infinity;
      for (let axis = 0; axis < 3; axis++) {
        const middle = ((cubes[3 * i + axis] + 0.5) * size[axis] - start[axis]) * slope[axis];
        enter = Math.max(enter, middle - reach[axis]);
        leave = Math.min(leave, middle + reach[axis]);
      }
      if (enter <= leave && enter < nearest) [found, nearest] = [i, enter];
    }
    return found;
  }
}
