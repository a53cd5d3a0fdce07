"""The style sheet and the script that every page holds."""

# The colours are Okabe and Ito's, which colour-blind readers can tell apart.
STYLE = """
body{font:15px/1.45 system-ui,sans-serif;color:#1c2128;background:#fff;margin:2em auto;padding:0 1.5em;max-width:86em}
h1{font-size:1.6em;margin-bottom:.2em}h2{font-size:1.15em;margin-top:1.8em}
table{border-collapse:collapse}th,td{padding:.35em .55em;text-align:left;border-bottom:1px solid #dde1e6}
th{background:#f3f5f7;position:sticky;top:0;vertical-align:bottom}
.long{display:block;min-width:12em;overflow-wrap:anywhere}
.number{text-align:right;font-variant-numeric:tabular-nums}td.number{white-space:nowrap}
th button{all:unset;cursor:pointer}th button:focus-visible{outline:2px solid #0072b2}
th[aria-sort=ascending] button::after{content:" \\25B2"}th[aria-sort=descending] button::after{content:" \\25BC"}
.note,footer{color:#57606a;font-size:.9em}footer{margin-top:3em}
.warning{background:#fff4d6;border-left:4px solid #e69f00;padding:.5em .8em}
.figures{display:flex;flex-wrap:wrap;gap:.8em;margin:1.2em 0}
.figures div{background:#f3f5f7;border-radius:6px;padding:.6em 1.1em}.figures b{display:block;font-size:1.5em}
svg{vertical-align:middle}svg text{font-size:11px;fill:#57606a}img{max-width:100%;vertical-align:middle}
.plot{fill:#f3f5f7}.scored{fill:#0072b2}.flagged{fill:#d55e00}.unscored{fill:#9aa3ad}
.good{fill:#0072b2}.doubtful{fill:#e69f00}.missing{fill:#9c2a00}.span{stroke:#57606a;stroke-width:2}.dot{fill:#1c2128}
[hidden]{display:none!important}h2{font-size:1.3em}h3{font-size:1em;margin:1.4em 0 .4em}a{color:#0b5f96}
.wide{overflow-x:auto}.wide th{position:static}.wide td{vertical-align:top}
small{display:block;color:#57606a}tr:has(:target){background:#fff4d6}
.filters{display:flex;flex-wrap:wrap;gap:.4em 1.1em;position:sticky;top:0;z-index:1;background:#fff;padding:.6em 0;
border-bottom:1px solid #dde1e6}.filters nav{margin-left:auto;display:flex;gap:1em}
.filters select{max-width:13em}.filters~table th{top:2.7em}
:target{scroll-margin-top:8em}
.rate{display:block;padding:.1em .4em;border-radius:4px;white-space:nowrap}.rate svg{display:block}
.rate.high{background:#fde3d3;font-weight:bold}.rate.high .dot{fill:#9c2a00}
.status{font:inherit;border:0;border-radius:4px;padding:.1em .5em;white-space:nowrap}button.status{cursor:pointer}
.status.good{background:#dceefa;color:#0b5f96}.status.doubtful{background:#ffe9b3;color:#5c4000}
.status.missing{background:#9c2a00;color:#fff}button.status{text-decoration:underline}
[popover]{border:1px solid #9aa3ad;border-radius:6px;padding:1em;max-width:40em;box-shadow:0 4px 24px #0005}
"""
SCRIPT = """
for (const button of document.querySelectorAll("th button")) button.addEventListener("click", () => {
  const head = button.parentNode, body = head.closest("table").tBodies[0];
  const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const order = head.className !== "text" ? (a, b) => a - b : new Intl.Collator("en", {numeric: true}).compare;
  const rows = Array.from(body.rows, row => {
    const cell = row.cells[head.cellIndex];
    return [cell.dataset.key ?? cell.textContent, row];
  });
  rows.sort(([a], [b]) => (a === "") - (b === "") || sign * order(a, b));
  body.replaceChildren();
  for (const [, row] of rows) body.append(row);
});
const filters = Array.from(document.querySelectorAll(".filters select, .filters input"));
function applyFilters() {
  for (const element of document.querySelectorAll("[data-facets]")) {
    const facets = JSON.parse(element.dataset.facets);
    element.hidden = filters.some(({name, value, type}) => value && name in facets && !(type === "search"
      ? facets[name].some(text => text.toLowerCase().includes(value.trim().toLowerCase()))
      : facets[name].includes(value)));
  }
}
for (const filter of filters) filter.addEventListener("input", applyFilters);
window.addEventListener("pageshow", () => filters.some(filter => filter.value) && applyFilters());
"""
