// Moving about the graph, finding a node, and tracing what it reads and feeds.

const graph = document.querySelector(".graph");
if (graph) {
  const canvas = graph.parentElement;
  const boxes = [...graph.querySelectorAll("a")];
  const lines = [...graph.querySelectorAll("path")];
  const into = Map.groupBy(lines, (line) => line.dataset.to);
  const outOf = Map.groupBy(lines, (line) => line.dataset.from);
  const { width, height } = graph.viewBox.baseVal;
  let scale = 1;
  let found = [];

  function light(elements) {
    graph.classList.toggle("tracing", elements.size > 0);
    for (const element of graph.children) element.classList.toggle("lit", elements.has(element));
  }

  function trace(id) {
    const lit = new Set();
    for (const [edges, end] of [[into, "from"], [outOf, "to"]]) {
      const reached = new Set([id]);
      for (const node of reached) {
        for (const line of edges.get(node) ?? []) {
          lit.add(line);
          reached.add(line.dataset[end]);
        }
      }
      for (const box of boxes) if (reached.has(box.dataset.id)) lit.add(box);
    }
    light(lit);
  }

  function centre(box) {
    const [inner, outer] = [box.getBoundingClientRect(), canvas.getBoundingClientRect()];
    canvas.scrollBy(inner.x - outer.x + (inner.width - outer.width) / 2, inner.y - outer.y + (inner.height - outer.height) / 2);
  }

  function zoom(factor) {
    const next = Math.min(Math.max(scale * factor, 0.05), 2);
    const [x, y] = [canvas.clientWidth / 2, canvas.clientHeight / 2];
    const [left, top] = [((canvas.scrollLeft + x) * next) / scale - x, ((canvas.scrollTop + y) * next) / scale - y];
    scale = next;
    graph.setAttribute("width", width * scale);
    graph.setAttribute("height", height * scale);
    canvas.scrollTo(left, top);
  }

  for (const box of boxes) {
    for (const event of ["mouseenter", "focus"]) box.addEventListener(event, () => trace(box.dataset.id));
    for (const event of ["mouseleave", "blur"]) box.addEventListener(event, () => light(new Set(found)));
  }

  const find = document.getElementById("find");
  find?.addEventListener("input", () => {
    const part = find.value.trim().toLowerCase();
    found = part ? boxes.filter((box) => box.dataset.id.toLowerCase().includes(part)) : [];
    for (const box of boxes) box.classList.toggle("found", found.includes(box));
    light(new Set(found));
    if (found.length) centre(found[0]);
  });
  find?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    if (found.length) {
      found.push(found.shift());
      centre(found[0]);
    }
  });

  for (const button of document.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => zoom(Number(button.dataset.zoom) || Math.min(canvas.clientWidth / width, 1) / scale));
  }
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 300));
  }, { passive: false });
  canvas.addEventListener("mousemove", (event) => event.buttons === 1 && event.target !== canvas && canvas.scrollBy(-event.movementX, -event.movementY));

  const first = graph.querySelector(".current") ?? graph.querySelector(".bad") ?? boxes[0];
  if (first) centre(first);
}
