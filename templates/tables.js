// Sorts and searches tables, and keeps each one's order, search and place in the URL.

function filterRows(table, text) {
  const rows = [...table.tBodies[0].rows];
  for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(text.toLowerCase());
  if (!text) return "";
  const matched = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows.`;
  const leftOut = table.tFoot.textContent.match(/\(([\d,]+ more [a-z ]+)\)/)?.[1];
  if (!leftOut) return matched;
  const hasServer = document.querySelector("header form");
  const link = Object.assign(document.createElement("a"), { href: `search?q=${encodeURIComponent(text)}`, textContent: "search them all" });
  const command = Object.assign(document.createElement("code"), { textContent: "heapscope top --limit 0" });
  return [`${matched} Not on this page: ${leftOut}; `, ...(hasServer ? [link] : [command, " lists them"]), "."];
}

// `order` is a column's number, counted from 1 and negative for descending. With 0, `rows` keep the order they came in.
function sortRows(table, rows, order) {
  const headings = [...table.tHead.rows[0].cells];
  const column = Math.abs(order) - 1;
  const heading = headings[column];
  const isNumber = heading?.className === "number";
  const key = (row) => (isNumber ? Number(row.cells[column].dataset.value ?? 0) : row.cells[column].textContent);
  const compare = (a, b) => Math.sign(order) * (isNumber ? key(a) - key(b) : key(a).localeCompare(key(b)));
  const sorted = heading ? [...rows].sort(compare) : rows;
  const shown = [...table.tBodies[0].rows];
  if (sorted.some((row, place) => row !== shown[place])) table.tBodies[0].append(...sorted);
  headings.forEach((other) => (other.ariaSort = null));
  if (heading) heading.ariaSort = order < 0 ? "descending" : "ascending";
}

// The first click on a heading puts the largest numbers first, or sorts names from A to Z.
function makeSortable(table, key) {
  const rows = [...table.tBodies[0].rows];
  [...table.tHead.rows[0].cells].forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.onclick = () => {
      const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.className === "number";
      const order = (isDescending ? -1 : 1) * (column + 1);
      sortRows(table, rows, order);
      remember(key, order);
    };
  });
  follow(key, (order) => sortRows(table, rows, Number(order)));
}

// A long table scrolls inside its own box, which the browser does not restore. Its place is the
// number of rows that are out of view above, which holds at any width of the window.
function keepPlace(table, key) {
  const box = table.parentNode;
  const visibleRows = () => [...table.tBodies[0].rows].filter((row) => !row.hidden);
  const offsetOf = (row) => row.offsetTop - table.tHead.offsetHeight;
  const place = () => Math.max(0, visibleRows().findLastIndex((row) => offsetOf(row) <= box.scrollTop + 1));
  // A link can be followed before the scrolling has ended.
  for (const event of ["scrollend", "click"]) box.addEventListener(event, () => remember(key, place() || ""));
  follow(key, (wanted) => {
    const row = visibleRows()[Number(wanted)];
    if (row && (wanted || box.scrollTop) && place() !== Number(wanted)) box.scrollTop = offsetOf(row);
  });
}

for (const table of document.querySelectorAll("table.sortable")) {
  const section = table.closest("section");
  const number = [...section.querySelectorAll("table.sortable")].indexOf(table);
  const name = section.id + (number || "");
  makeSortable(table, `${name}.sort`);
  if (table.tBodies[0].rows.length > 10) {
    table.parentNode.before(...searchBox(`${name}.find`, "Search", "Search the table", (text) => filterRows(table, text)));
  }
  keepPlace(table, `${name}.row`);
}
