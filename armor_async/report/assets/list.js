const PAGE_SIZE = 50;
// Letters that Unicode does not split into a base and an accent.
const PLAIN = { đ: "d", ł: "l", ø: "o", ı: "i", ß: "ss", ς: "σ" };
const folded = (text) => text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]|[đłøıßς]/g, (letter) => PLAIN[letter] ?? "");
// Any other id would be read back from a list as a different one.
const fitsALine = (id) => id === id.trim() && !/[\r\n]/.test(id);

const choice = (ariaLabel, options) => set(el("select", [...options].map(([name, [text]]) => new Option(text, name))), { ariaLabel });

// Ticks outlast any change of search or filter.
function ticker(file, shown) {
  const ids = new Set();
  const boxes = new Map();
  const saving = button("", () => save(file, [...ids].map((id) => `${id}\n`).join("")));
  const clearing = button("Untick all", () => tick([...ids], false));

  function tick(chosen, on) {
    for (const id of chosen.filter(fitsALine)) on ? ids.add(id) : ids.delete(id);
    for (const [id, box] of boxes) box.checked = ids.has(id);
    saving.textContent = `Save ${count(ids.size)} ticked`;
    saving.disabled = clearing.disabled = !ids.size;
  }

  function box(id) {
    const ariaLabel = fitsALine(id) ? `Tick ${id}` : "This id does not fit on a line of its own";
    const node = set(el("input"), { type: "checkbox", ariaLabel, checked: ids.has(id), disabled: !fitsALine(id) });
    node.onchange = () => tick([id], node.checked);
    boxes.set(id, node);
    return set(el("label", node), { title: ariaLabel });
  }

  tick([], true);
  return { box, buttons: [button("Tick all found", () => tick(shown().map(({ id }) => id), true)), clearing, saving] };
}

// A section of rows to search, open and tick. The address holds its state, so that links and Back work.
//
// A row has an `id`, a `text` and perhaps further `words` to search. `cells(row)` go under `columns`, and
// `detail(row)`, which may be async, is what opens. `filters` and `orders` map a name to [label, function], the
// default first. With a `file`, rows can be ticked, and their ids saved as that. Returns a function that jumps to the list under a given filter.
function listSection(name, title, { rows, columns, cells, detail, filters, orders, file, notes }) {
  const search = set(el("input"), { type: "search", placeholder: "Search", ariaLabel: `Search ${name}` });
  const controls = { search, filter: choice("Filter", filters), order: choice("Order", orders) };
  const defaults = Object.fromEntries(Object.entries(controls).map(([key, { value }]) => [key, value]));
  const [list, summary] = [el("div"), set(el("span.muted.found"), { ariaLive: "polite" })];
  const more = button("Show more", () => showMore()?.querySelector("summary").focus());
  const ticks = file && ticker(file, () => found);
  const drawn = new Map();
  let [found, opened, reached] = [[], new Set(), 0];

  function address() {
    const changed = Object.entries(controls).filter(([key, { value }]) => value !== defaults[key]);
    return `#${name}?${new URLSearchParams([...changed.map(([key, { value }]) => [key, value]), ...[...opened].map((id) => ["open", id])])}`;
  }

  function step(change) {
    history.replaceState(null, "", address());
    change();
    history.pushState(null, "", address());
  }

  function draw(row) {
    const node = set(el("details", el("summary.row", cells(row))), { open: opened.has(row.id) });
    let filled;
    node.ontoggle = () => {
      if (node.open && !opened.has(row.id)) step(() => opened.add(row.id));
      if (!node.open && opened.delete(row.id)) history.replaceState(null, "", address());
      if (node.open) filled ??= Promise.resolve(detail(row)).then((body) => node.append(body));
    };
    drawn.set(row.id, node);
    return el("div.item", ticks?.box(row.id) ?? el("span"), node);
  }

  function showMore() {
    const items = found.slice(reached, (reached += PAGE_SIZE)).filter(({ id }) => !drawn.has(id)).map(draw);
    list.append(...items);
    more.hidden = reached >= found.length;
    return items[0];
  }

  function select() {
    const wanted = search.value.trim();
    const words = folded(wanted).split(/\s+/).filter(Boolean);
    const matches = (row) => words.every((word) => (row.searched ??= folded(`${row.id} ${row.text} ${row.words ?? ""}`)).includes(word));
    found = rows.filter(filters.get(controls.filter.value)[1]).filter(matches).sort(orders.get(controls.order.value)[1]);
    if (wanted) found.sort((a, b) => (b.id === wanted) - (a.id === wanted));
    summary.textContent = `${count(found.length)} of ${count(rows.length)}`;
    drawn.clear();
    list.replaceChildren();
    reached = 0;
    showMore();
  }

  function follow() {
    if (!location.hash.startsWith(`#${name}?`)) return;
    const wanted = new URLSearchParams(location.hash.slice(name.length + 2));
    const known = { filter: filters, order: orders };
    let changed = false;
    for (const [key, control] of Object.entries(controls)) {
      const value = wanted.has(key) && (known[key]?.has(wanted.get(key)) ?? true) ? wanted.get(key) : defaults[key];
      changed ||= control.value !== value;
      control.value = value;
    }
    const before = opened;
    opened = new Set(wanted.getAll("open"));
    if (changed) select();
    // A linked row may lie thousands down.
    list.prepend(...rows.filter(({ id }) => opened.has(id) && !drawn.has(id)).map(draw));
    for (const [id, node] of drawn) node.open = opened.has(id);
    jumpTo(drawn.get([...opened].findLast((id) => !before.has(id)))?.firstChild);
  }

  for (const control of Object.values(controls)) {
    control.oninput = () => {
      opened.clear();
      select();
      history.replaceState(null, "", address());
    };
  }
  const heading = el("div.item.heading", el("span"), el("div.row", columns.map((column) => el("span", column))));
  section(name, title, el("div.controls", Object.values(controls), summary), ticks && el("div.controls", ticks.buttons), notes, el("div.card.list", heading, list), more);
  select();
  addEventListener("popstate", follow);
  addEventListener("built", follow);

  return (filter) => {
    step(() => {
      [search.value, controls.filter.value] = ["", filter];
      opened.clear();
    });
    select();
    jumpTo(byId(name));
  };
}
