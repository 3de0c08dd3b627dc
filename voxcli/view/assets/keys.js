// The keyboard.

const DIRECTIONS = {
  arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, 1], arrowdown: [0, -1],
  a: [-1, 0], d: [1, 0], w: [0, 1], s: [0, -1],
};
const ZOOMS = { "+": 1.25, "=": 1.25, "-": 0.8, _: 0.8 };
const TURN_DEGREES = 10;
const PAN_PIXELS = 20;

// Each of these two says whether the key was its own.
function pictureKey(stage, readout, { key, shiftKey }) {
  const [right, up] = DIRECTIONS[key.toLowerCase()] ?? [];
  if (up !== undefined && shiftKey) stage.pan(right * PAN_PIXELS, up * PAN_PIXELS);
  else if (up !== undefined) stage.turn(-right * TURN_DEGREES, up * TURN_DEGREES);
  else if (key in ZOOMS) stage.zoom(ZOOMS[key]);
  else if (key === "Enter") readout.toggleSight();
  else if (key === "Escape") readout.aim(null);
  else return false;
  return true;
}

function playerKey(player, { key, shiftKey, target }) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step && !shiftKey && !target.matches("select, [type=range]")) player.go(player.wanted + step);
  else if (key === " " && !target.matches("select, button, [type=checkbox]")) player.toggle();
  else if (key.toLowerCase() === "n" && !target.matches("select")) player.nextOdd();
  else return false;
  return true;
}

function connectKeys(stage, readout, player) {
  if (player) byId("turn-keys").textContent = "Left and right arrows step \u00b7 Space plays \u00b7 W, A, S and D";
  document.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const used = (player && playerKey(player, event)) || (event.target === stage.canvas && pictureKey(stage, readout, event));
    if (used) event.preventDefault();
  };
}
