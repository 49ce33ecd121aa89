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
  const heldByUser = new Set();
  function update() {
    button.textContent = paused ? "Play the clips" : "Pause the clips";
    for (const clip of clips) {
      if (paused || !inSight.has(clip)) clip.pause();
      else if (!heldByUser.has(clip)) clip.play().catch(() => {}); // a browser may refuse, to save power
    }
  }
  const observer = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) inSight[isIntersecting ? "add" : "delete"](target);
    update();
  });
  for (const clip of clips) {
    observer.observe(clip);
    clip.onpause = () => !paused && inSight.has(clip) && heldByUser.add(clip);
    clip.onplay = () => heldByUser.delete(clip);
  }
  button.hidden = false;
  button.onclick = () => {
    paused = !paused;
    heldByUser.clear();
    update();
  };
}

// A clip and its heat maps have the same frames, so they show one moment.
function keepInStep(article) {
  const clips = [...article.querySelectorAll("video")];
  const [first] = clips;
  first.ontimeupdate = () => {
    for (const clip of clips.filter((each) => each.duration === first.duration)) {
      const isApart = Math.abs(clip.currentTime - first.currentTime) > (first.paused ? 0 : 0.15);
      if (isApart && !clip.seeking && document.activeElement !== clip) clip.currentTime = first.currentTime;
    }
  };
}

function saveCorrectionsWith(button) {
  const { classes, rows } = JSON.parse(button.dataset.table);
  const ticked = () => [...document.querySelectorAll(".correction:has(input:checked)")];
  const count = () => (button.textContent = `Save all labels, with ${ticked().length} changed`);
  for (const correction of document.querySelectorAll(".correction")) {
    const [box, select] = correction.querySelectorAll("input, select");
    select.append(...classes.map((name) => new Option(name, name)));
    select.value = correction.dataset.suggested;
    box.onchange = count;
    select.onchange = () => (box.checked = true) && count();
  }
  count();
  // An apostrophe keeps a spreadsheet from running a name as a formula.
  const cell = (value) => `"${String(value ?? "").replace(/^[=+\-@']/, "'$&").replaceAll('"', '""')}"`;
  button.onclick = () => {
    const table = rows.map((row) => [...row]);
    for (const each of ticked()) table[each.dataset.row][1] = each.querySelector("select").value;
    const lines = ["video,label,split,group,start,end", ...table.map((row) => row.map(cell).join())];
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n")], { type: "text/csv" }));
    link.download = "corrected-labels.csv";
    link.click();
  };
}

const widths = new ResizeObserver((changes) =>
  requestAnimationFrame(() => {
    for (const { target } of changes) target.classList.toggle("is-cut", target.scrollWidth > target.clientWidth + 1);
  }),
);
document.querySelectorAll(".scrolls").forEach((each) => widths.observe(each));
document.querySelectorAll("article:has(video)").forEach(keepInStep);
document.querySelectorAll("#save").forEach(saveCorrectionsWith);
for (const heading of document.querySelectorAll("th")) heading.onclick = () => sortBy(heading);
for (const link of document.querySelectorAll("a[download]")) {
  link.href = link.closest("figure").querySelector("img").src;
}
document.querySelectorAll("[data-map]").forEach(nameCellsOf);
document.querySelectorAll("#pause").forEach(controlClipsWith);
