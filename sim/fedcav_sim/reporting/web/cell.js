// A run's page as a cell of a comparison: its swept keys in the title, and a link back.
// The comparison's link tells both, since a run may be in several comparisons and be older than any.

{
  const query = new URLSearchParams(location.search);
  const way = byId("way-back");
  const isRelative = /^\.\.(\/|$)/.test(query.get("sweep"));
  if (isRelative) {
    way.hidden = false;
    way.firstElementChild.href = `${query.get("sweep").split("/").map(encodeURIComponent).join("/")}/report.html`;
    way.dataset.cell = query.get("cell") ?? "";
  }
  if (way.dataset.cell) {
    const keys = Object.assign(document.createElement("small"), { textContent: way.dataset.cell });
    document.querySelector("h1").append(" ", keys);
    document.title = `${way.dataset.cell} · ${document.title}`;
  }
}
