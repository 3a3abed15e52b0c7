// Sorting, searching and zooming. Every page reads well without it.
"use strict";

for (const table of document.querySelectorAll("table.sortable")) {
  const body = table.tBodies[0];
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.onclick = () => {
      const isNumber = heading.className === "number";
      const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
      const key = (row) => (isNumber ? Number(row.cells[column]?.dataset.value ?? 0) : row.cells[column]?.textContent ?? "");
      const compare = (a, b) => (isNumber ? key(a) - key(b) : key(a).localeCompare(key(b)));
      body.append(...[...body.rows].sort((a, b) => (isDescending ? compare(b, a) : compare(a, b))));
      headings.forEach((other) => (other.ariaSort = null));
      heading.ariaSort = isDescending ? "descending" : "ascending";
    };
  });
  if (body.rows.length > 10) {
    const search = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search", ariaLabel: "Search the table" });
    search.oninput = () => {
      for (const row of body.rows) row.hidden = !row.textContent.toLowerCase().includes(search.value.toLowerCase());
    };
    table.parentNode.before(search);
  }
}

for (const flame of document.querySelectorAll(".flame > div")) {
  const read = (button) => ({ button, top: parseFloat(button.style.top), left: parseFloat(button.style.left), width: parseFloat(button.style.width) });
  const frames = [...flame.children].map(read);
  const frameOf = (button) => frames.find((frame) => frame.button === button);
  const zoom = (into) => {
    for (const frame of frames) {
      const left = Math.max(0, (frame.left - into.left) / into.width);
      const right = Math.min(1, (frame.left + frame.width - into.left) / into.width);
      frame.button.hidden = (right - left) * into.width < 0.001;
      Object.assign(frame.button.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    }
  };
  flame.onclick = (event) => frameOf(event.target) && zoom(frameOf(event.target));
  flame.onkeydown = (event) => {
    const here = frameOf(event.target);
    const inRow = (step) => frames.filter((frame) => frame.top === here.top + step && !frame.button.hidden);
    const moves = {
      ArrowLeft: () => inRow(0).findLast((frame) => frame.left < here.left),
      ArrowRight: () => inRow(0).find((frame) => frame.left > here.left),
      ArrowUp: () => inRow(-20).findLast((frame) => frame.left <= here.left + 0.001),
      ArrowDown: () => inRow(20).find((frame) => frame.left >= here.left - 0.001 && frame.left < here.left + here.width - 0.001),
      Escape: () => (zoom(frames[0]), frames[0]),
    };
    if (event.key in moves) {
      event.preventDefault();
      moves[event.key]()?.button.focus();
    }
  };
  frames[0].button.tabIndex = 0;
}

const markChosenBar = () => document.querySelectorAll(".bars a[href]").forEach((bar) => (bar.ariaCurrent = bar.hash === location.hash ? "true" : null));
addEventListener("hashchange", markChosenBar);
markChosenBar();
