// How cubes, points and the slice are drawn.

const CUBE_SHADERS = {
  vertexShader: `
    uniform vec3 base, size;
    uniform vec2 slice;
    uniform float pixel, hovered;
    uniform bool polar;
    attribute vec3 cube, colour;
    attribute float fill;
    varying vec3 lit, within, extent;
    void main() {
      vec3 own = size * vec3(1, 1, fill), centre = base + cube * size + own / 2.0;
      vec3 stretch = vec3(1, polar ? max(centre.x, size.x / 2.0) : 1.0, 1);
      // A cube smaller than a pixel would flicker in and out.
      vec3 corner = centre + position * max(own, 1.3 * pixel / stretch);
      vec3 outwards = normal;
      if (polar) {
        vec2 turn = vec2(cos(corner.y), sin(corner.y));
        corner.xy = max(corner.x, 0.0) * turn;
        outwards.xy = mat2(turn, -turn.y, turn.x) * normal.xy;
      }
      bool sliced = centre.z < slice.x || centre.z > slice.y;
      gl_Position = sliced ? vec4(2, 2, 2, 1) : projectionMatrix * modelViewMatrix * vec4(corner, 1);
      float facing = normalize(normalMatrix * outwards).z;
      float sun = dot(outwards * outwards, vec3(0.64, 0.82, normal.z > 0.0 ? 1.0 : 0.5));
      lit = float(gl_InstanceID) == hovered ? mix(colour, vec3(1), 0.7) : colour * max(sun, pow(abs(facing), 8.0));
      within = position;
      extent = own * stretch / pixel;
    }`,
  fragmentShader: `
    varying vec3 lit, within, extent;
    void main() {
      vec3 gaps = (0.5 - abs(within)) * extent;
      float toEdge = max(min(gaps.x, gaps.y), min(max(gaps.x, gaps.y), gaps.z));
      float strength = clamp((min(extent.x, min(extent.y, extent.z)) - 3.0) / 24.0, 0.0, 0.3);
      gl_FragColor = vec4(lit * (1.0 - strength * (1.0 - smoothstep(0.3, 1.2, toEdge))), 1);
    }`,
};

const FLAT_FRAGMENT = `
  uniform vec3 colour;
  uniform float opacity;
  void main() { gl_FragColor = vec4(colour, opacity); }`;

const POINT_SHADERS = {
  vertexShader: `
    uniform vec2 slice;
    uniform vec3 size;
    uniform float pixel, ratio, least, lift;
    void main() {
      vec4 seen = modelViewMatrix * vec4(position, 1);
      seen.z += lift * length(size);
      gl_Position = position.z < slice.x || position.z > slice.y ? vec4(2, 2, 2, 1) : projectionMatrix * seen;
      gl_PointSize = ratio * clamp(min(size.x, size.y) / pixel / 6.0, least, 5.0);
    }`,
  fragmentShader: FLAT_FRAGMENT,
};

const SHEET_SHADERS = {
  vertexShader: "void main() { gl_Position = projectionMatrix * modelViewMatrix * vec4(position, 1); }",
  fragmentShader: FLAT_FRAGMENT,
};

// Hatched, since a tint would change the colours of the cubes below, which may stand for classes.
const HATCH_SHADERS = {
  vertexShader: SHEET_SHADERS.vertexShader,
  fragmentShader: `
    uniform vec3 colour;
    uniform bool solid;
    void main() {
      if (!solid && mod(floor(gl_FragCoord.x) + floor(gl_FragCoord.y), 6.0) > 1.5) discard;
      gl_FragColor = vec4(colour, 1);
    }`,
};

// With a white rim, since the sensor passes over every colour.
const SENSOR_SHADERS = {
  vertexShader: `
    uniform float ratio, width;
    void main() {
      gl_Position = projectionMatrix * modelViewMatrix * vec4(position, 1);
      gl_PointSize = ratio * width;
    }`,
  fragmentShader: `
    uniform vec3 colour;
    void main() {
      float radius = 2.0 * length(gl_PointCoord - 0.5);
      if (radius > 1.0) discard;
      gl_FragColor = vec4(radius > 0.72 ? vec3(1) : colour, 1);
    }`,
};
