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

// A control keeps its own keys only for someone who came to it by keyboard.
function playerKey(player, { key, shiftKey, target }, isPointedAt) {
  const isFree = (controls) => isPointedAt || !target.matches(controls);
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step && !shiftKey && isFree("select, [type=range]")) player.go(player.wanted + step);
  else if (key === " " && isFree("select, button, [type=checkbox]")) player.toggle();
  else if (key.toLowerCase() === "n" && isFree("select")) player.nextOdd();
  else return false;
  if (isPointedAt) target.blur(); // Firefox would act on the key all the same
  return true;
}

function connectKeys(readouts, player) {
  if (player) byId("turn-keys").textContent = "Left and right arrows step \u00b7 Space plays \u00b7 W, A, S and D";
  let pointedAt = null;
  document.onpointerdown = ({ target }) => (pointedAt = target.closest("label")?.control ?? target.closest("select, input, button"));
  document.onkeydown = (event) => {
    if (event.key === "Tab") pointedAt = null;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const readout = readouts.find(({ stage }) => stage.canvas === event.target);
    const used = (player && playerKey(player, event, event.target === pointedAt)) || (readout && pictureKey(readout.stage, readout, event));
    if (used) event.preventDefault();
  };
}
