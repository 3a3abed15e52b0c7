// Sorting and searching tables. Every page reads well without scripts.

// A box, and a line for what `search` returns. Back restores the box's text, but only after the page is shown.
function searchBox(label, search) {
  const box = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search", ariaLabel: label });
  const status = Object.assign(document.createElement("output"), { className: "faint" });
  box.oninput = () => status.replaceChildren(...[search(box.value)].flat());
  addEventListener("pageshow", () => setTimeout(box.oninput));
  return [box, status];
}

function filterRows(table, text) {
  const rows = [...table.tBodies[0].rows];
  for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(text.toLowerCase());
  if (!text) return "";
  const matched = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows.`;
  const leftOut = table.tFoot.textContent.match(/\(([\d,]+ more [a-z ]+)\)/)?.[1];
  if (!leftOut) return matched;
  const link = Object.assign(document.createElement("a"), { href: `search?q=${encodeURIComponent(text)}`, textContent: "search them all" });
  return [`${matched} Not on this page: ${leftOut}; `, document.querySelector("header form") ? link : "heapscope top --limit 0 lists them"];
}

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
  if (body.rows.length > 10) table.parentNode.before(...searchBox("Search the table", (text) => filterRows(table, text)));
}

const markChosenBar = () => document.querySelectorAll(".bars a[href]").forEach((bar) => (bar.ariaCurrent = bar.hash === location.hash ? "true" : null));
addEventListener("hashchange", markChosenBar);
markChosenBar();
