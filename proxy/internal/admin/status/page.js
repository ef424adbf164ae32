// Keeps the page current, panel by panel. Without this it is a snapshot that says when it was taken.
const refreshMs = 5000;
const age = document.getElementById("age");
let loaded = Date.now();
let failed = false;
let busy = false;
// held has the panels that are left as they are for the reader, each with the time of its contents and its latest ones.
const held = new Map();

const seconds = (since) => Math.round((Date.now() - since) / 1000);

function onScreen(element) {
  const box = element.getBoundingClientRect();
  return box.bottom > 0 && box.top < innerHeight;
}

// A panel is being read if some of it is selected, or if it is a log in view, whose rows new ones would push away.
function beingRead(panel) {
  const selection = getSelection();
  const log = panel.querySelector("[data-log]");
  return (!selection.isCollapsed && selection.containsNode(panel, true)) || (log !== null && onScreen(log));
}

function replace(panel, fresh) {
  const focused = panel.contains(document.activeElement) && document.activeElement.getAttribute("href");
  held.delete(panel);
  panel.replaceChildren(...fresh.childNodes);
  const links = [...panel.querySelectorAll("a")];
  links.find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

function hold(panel, fresh) {
  if (!held.has(panel)) {
    const button = document.createElement("button");
    button.onclick = () => replace(panel, held.get(panel).fresh);
    (panel.querySelector("h2") ?? panel.firstElementChild).append(button);
    held.set(panel, { since: loaded, button });
  }
  held.get(panel).fresh = fresh;
}

function show(page) {
  const panels = [...document.querySelectorAll("section")];
  // What is in view keeps its place when a panel above it grows.
  const anchor = scrollY > 0 ? panels.findLast((panel) => panel.offsetHeight > 0 && panel.getBoundingClientRect().top < innerHeight / 3) : undefined;
  const top = anchor?.getBoundingClientRect().top;
  const reading = panels.filter(beingRead);
  for (const panel of panels) {
    const fresh = page.getElementById(panel.id);
    if (fresh.innerHTML === panel.innerHTML) continue;
    (reading.includes(panel) ? hold : replace)(panel, fresh);
  }
  document.getElementById("state").replaceChildren(...page.getElementById("state").childNodes);
  document.title = page.title;
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

function showAges() {
  document.body.classList.toggle("stale", failed);
  age.textContent = failed ? `Last heard ${seconds(loaded)}s ago` : `Updated ${seconds(loaded)}s ago`;
  if (failed) {
    document.title = "atomgate: the sidecar does not answer";
    document.querySelector("#state b").textContent = document.title;
  }
  for (const { since, button } of held.values()) {
    button.textContent = `Held as you read, ${seconds(since)}s old · update`;
  }
}

async function refresh() {
  if (busy) return;
  busy = true;
  try {
    const response = await fetch(location.pathname + location.search, { signal: AbortSignal.timeout(2 * refreshMs) });
    if (!response.ok) throw new Error(response.statusText);
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
    loaded = Date.now();
    failed = false;
  } catch {
    failed = true;
  }
  busy = false;
  showAges();
}

setInterval(refresh, refreshMs);
setInterval(showAges, 1000);
// A browser slows the timers of a tab that is hidden.
document.addEventListener("visibilitychange", refresh);
