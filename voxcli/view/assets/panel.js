// The page's text. Names only ever go in as text nodes, never as markup.

const MOST_CLASSES = 60;
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = `rgb(${colour})`;
  return made;
}

function fillList(list, rows) {
  list.replaceChildren(...rows.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
}

function showNotes(place, notes) {
  place.replaceChildren(...notes.map((note) => element("p", "", note)));
}

function showLegend({ ramp, missing }, { scale, marks, names, palette, remark, has_missing }) {
  const parts = [];
  if (scale === "classes") {
    const keys = names.slice(0, MOST_CLASSES).map((name, n) => element("span", "", swatch(palette[n]), name));
    if (names.length > MOST_CLASSES) keys.push(`+${names.length - MOST_CLASSES} more`);
    parts.push(element("div", "classes", ...keys));
  } else if (scale !== "rgb") {
    const bar = element("div", "ramp");
    bar.style.background = `linear-gradient(to right, ${ramp.map((colour) => `rgb(${colour})`)})`;
    const numbers = marks.map(([place, text]) => {
      const number = element("span", "", text);
      Object.assign(number.style, { left: `${100 * place}%`, translate: `${-100 * place}%` });
      return number;
    });
    parts.push(bar, element("div", "marks", ...numbers));
  }
  if (remark) parts.push(element("div", "remark", remark));
  if (has_missing) parts.push(element("div", "", swatch(missing.colour), missing.title));
  byId("legend").replaceChildren(...parts);
}

// A box under Show, with room for a count.
function addSwitch(name, title, colour, checked) {
  const checkbox = Object.assign(element("input", ""), { type: "checkbox", id: `show-${name}`, autocomplete: "off", checked });
  const count = element("span", "count");
  count.dataset.of = name;
  byId("layers").append(element("label", "", checkbox, ...(colour ? [swatch(colour)] : []), title, count));
  return checkbox;
}

// Of one frame, or of two that are side by side.
function showFacts(frames) {
  const parts = frames.map(({ name, facts }) => {
    const list = element("dl", "");
    fillList(list, facts ?? []);
    return frames.length > 1 ? [element("h3", "", name), list] : [list];
  });
  byId("facts").replaceChildren(...parts.flat());
  for (const count of document.querySelectorAll(".count")) {
    const counts = frames.map(({ tallies }) => tallies?.[count.dataset.of.replace("cubes", "occupied")]);
    count.textContent = counts.some(Boolean) ? counts.map((each) => each ?? "\u2013").join(" | ") : "";
  }
}
