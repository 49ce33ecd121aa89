"use strict";

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const number = (text) => parseFloat(text.replaceAll(",", ""));
  const compare = heading.matches(".numeric")
    ? (a, b) => number(a) - number(b)
    : new Intl.Collator(undefined, { numeric: true }).compare;
  const rows = [...body.rows].sort((...pair) => {
    const [a, b] = pair.map((row) => row.cells[heading.cellIndex].textContent);
    return a && b ? sign * compare(a, b) : !a - !b; // empty cells go last
  });
  body.append(...rows);
}

function nameCellsOf(output) {
  const { names, totals, cells } = JSON.parse(output.dataset.map);
  const image = output.closest("figure").querySelector("img");
  image.onpointermove = image.onpointerdown = (event) => {
    const row = (event.offsetY / image.clientHeight) * names.length - 0.5;
    const column = (event.offsetX / image.clientWidth) * names.length - 0.5;
    // The nearest cell that has clips: among hundreds of classes, one is too small to hit.
    const distance = (cell) => Math.hypot(cell[0] - row, cell[1] - column);
    const [label, predicted, clips] = cells.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const verdict = label === predicted ? "right" : `taken for ${names[predicted]}`;
    output.textContent = `${names[label]}: ${clips} of ${totals[label]} ${verdict}`;
  };
}

function controlClipsWith(button) {
  let paused = matchMedia("(prefers-reduced-motion: reduce)").matches;
  const clips = [...document.querySelectorAll("video")];
  const inSight = new Set();
  function update() {
    button.textContent = paused ? "Play the clips" : "Pause the clips";
    for (const clip of clips) {
      if (paused || !inSight.has(clip)) clip.pause();
      // A browser that saves power plays only on request.
      else clip.play().catch((error) => (clip.controls ||= error.name === "NotAllowedError"));
    }
  }
  const observer = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) inSight[isIntersecting ? "add" : "delete"](target);
    update();
  });
  clips.forEach((clip) => observer.observe(clip));
  button.hidden = false;
  button.onclick = () => {
    paused = !paused;
    update();
  };
}

for (const heading of document.querySelectorAll("th")) heading.onclick = () => sortBy(heading);
for (const link of document.querySelectorAll("a[download]")) {
  link.href = link.closest("figure").querySelector("img").src;
}
document.querySelectorAll("[data-map]").forEach(nameCellsOf);
document.querySelectorAll("#pause").forEach(controlClipsWith);
