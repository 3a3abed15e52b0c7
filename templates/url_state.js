// Keeps what the reader has done to a table or a graph in the URL, so that Back, a reload and a copied
// link all bring it back. A key is a section's id and an aspect: `?by-class.sort=-2&by-class.find=Cart`.

const recall = (key) => new URLSearchParams(location.search).get(key) ?? "";

// An empty value removes the key.
function remember(key, value) {
  if (recall(key) === String(value)) return;
  const url = new URL(location.href);
  if (value) url.searchParams.set(key, value);
  else url.searchParams.delete(key);
  try {
    history.replaceState(null, "", url);
  } catch {
    // A sandboxed preview, as of a ticket's attachment, may not change its URL. The page still works.
  }
}

// Calls `restore` with the key's value now, and again whenever Back or Forward moves within this page.
function follow(key, restore) {
  addEventListener("popstate", () => restore(recall(key)));
  restore(recall(key));
}

// Returns a box, and a line that shows what `search` returns for the box's text.
function searchBox(key, placeholder, label, search) {
  const box = Object.assign(document.createElement("input"), { type: "search", placeholder, ariaLabel: label, autocomplete: "off" });
  const status = Object.assign(document.createElement("output"), { className: "faint" });
  const show = () => status.replaceChildren(...[search(box.value)].flat());
  box.oninput = () => {
    show();
    remember(key, box.value);
  };
  follow(key, (text) => {
    box.value = text;
    show();
  });
  return [box, status];
}
