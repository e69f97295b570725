// The line editor, and the feed editor's preview.

for (const form of document.querySelectorAll("form[data-guarded]")) {
  let unsaved = false;
  form.addEventListener("input", () => (unsaved = true));
  form.addEventListener("submit", () => (unsaved = false));
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
}

for (const box of document.querySelectorAll(".line textarea")) {
  const under = box.previousElementSibling;
  const marked = [...under.childNodes];
  const original = under.textContent;
  const mirror = () => {
    const changed = box.value !== original;
    box.parentElement.classList.toggle("changed", changed);
    // A last line that is empty takes no room unless something is on it.
    under.replaceChildren(...(changed ? [`${box.value}\u200b`] : marked));
  };
  box.addEventListener("input", mirror);
  mirror();
}

for (const input of document.querySelectorAll("[data-submits]")) {
  input.addEventListener("change", () => input.form.requestSubmit(document.getElementById(input.dataset.submits)));
}

const editor = document.querySelector("form[data-preview]");
if (editor) {
  const preview = document.getElementById("preview");
  let timer, busy, stale;

  // One request at a time, since each reads the whole sample.
  async function update() {
    if ((stale = busy)) return;
    busy = true;
    preview.setAttribute("aria-busy", "true");
    const body = new FormData(editor);
    body.delete("upload");
    try {
      const response = await fetch(editor.dataset.preview, { method: "POST", body });
      if (!response.ok) throw new Error(response.statusText);
      preview.innerHTML = await response.text();
    } catch (error) {
      preview.replaceChildren(Object.assign(document.createElement("p"), { className: "notice warn", textContent: `No preview: ${error.message}` }));
    }
    preview.removeAttribute("aria-busy");
    busy = false;
    if (stale) update();
  }

  editor.addEventListener("input", (event) => {
    clearTimeout(timer);
    if (!event.target.dataset.submits) timer = setTimeout(update, 250);
  });
  if (editor.elements["cell-name"].value) update();
}
