// Keeps the part of a page that is marked data-live up to date.

const address = new URL(location.href);
if (address.searchParams.has("token")) {
  // The cookie has taken its place. Out of the address bar, it can't end up in a bookmark or a screenshot.
  address.searchParams.delete("token");
  const top = document.querySelector("a.brand").pathname;
  if (!address.pathname.startsWith(top)) address.pathname = top + address.pathname.slice(1);
  history.replaceState(null, "", address);
}

let live = document.getElementById("live");
let shown = live?.outerHTML;

async function refresh() {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  if (!fresh) throw new Error(response.statusText);
  if (fresh.outerHTML !== shown) {
    shown = fresh.outerHTML;
    live.replaceWith(fresh);
    live = fresh;
  }
}

while (live?.hasAttribute("data-live")) {
  await new Promise((resume) => setTimeout(resume, Number(live.dataset.live) || 2000));
  if (!document.hidden && getSelection().isCollapsed) {
    document.getElementById("offline").hidden = await refresh().then(() => true, () => false);
  }
}
