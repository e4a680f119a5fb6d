// Every page works without this. It keeps pages current, and saves some clicks.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const TICKS = "input[type=checkbox][name]";

function enhance() {
  for (const control of all("[data-tick-all], [data-copy], [data-theme-switch]")) control.hidden = false;
  for (const group of all("[data-needs-ticks]")) {
    const isAnyTicked = all(TICKS, group.closest("form")).some((box) => box.checked);
    for (const button of all("button", group)) button.disabled = !isAnyTicked;
  }
  const ready = document.querySelector("[data-go]");
  if (ready) location.replace(ready.href);
}

// A new copy of a region keeps the ticks, the focus and the scrolling of the old.
function replace(region, fresh) {
  const FOCUSABLE = "a, button, input, [tabindex]";
  const nameOf = (it) => [it.tagName, it.getAttribute("href"), it.name, it.value, it.ariaLabel].join();
  const focused = region.contains(document.activeElement) && nameOf(document.activeElement);
  const ticked = new Set(all("input:checked", region).map(nameOf));
  const places = all(".scroll, pre", region).map((it) => ({
    left: it.scrollLeft,
    top: it.scrollTop,
    isAtEnd: it.scrollHeight - it.scrollTop - it.clientHeight < 30,
  }));
  // Someone who has scrolled up in a log is reading it.
  if (region.querySelector("[data-stay-at-end]") && !places[0].isAtEnd) return false;
  region.replaceChildren(...fresh.childNodes);
  if (fresh.dataset.live) region.dataset.live = fresh.dataset.live;
  for (const box of all("input[type=checkbox]", region)) box.checked = ticked.has(nameOf(box));
  all(".scroll, pre", region).forEach((it, place) => {
    it.scrollTo(places[place]?.left ?? 0, "stayAtEnd" in it.dataset ? it.scrollHeight : (places[place]?.top ?? 0));
  });
  all(FOCUSABLE, region).find((it) => nameOf(it) === focused)?.focus({ preventScroll: true });
  return true;
}

async function keepCurrent() {
  const pause = document.querySelector("[data-pause]");
  const shown = new Map();
  let isPaused = false;
  let isPointerDown = false;
  addEventListener("pointerdown", () => (isPointerDown = true));
  for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => (isPointerDown = false));
  pause.hidden = false;
  pause.onclick = () => (pause.textContent = (isPaused = !isPaused) ? "Resume updates" : "Pause updates");
  while (true) {
    const seconds = Math.min(...all("[data-live]").map((region) => region.dataset.live));
    await new Promise((wake) => setTimeout(wake, 1000 * seconds));
    if (isPaused || (document.hidden && !document.getElementById("wait"))) continue;
    const reply = await fetch(location.href, { headers: { "X-Live": "1" } }).catch(() => null);
    if (reply?.redirected || [403, 404].includes(reply?.status)) return location.reload();
    const text = reply?.ok && (await reply.text().catch(() => null));
    document.querySelector("[data-offline]").hidden = Boolean(text);
    if (!text || isPointerDown) continue;
    const page = parse(text);
    for (const region of all("[data-live]")) {
      const fresh = page.getElementById(region.id);
      const html = fresh?.innerHTML;
      const isSelected = !getSelection().isCollapsed && getSelection().containsNode(region, true);
      if (fresh && html !== shown.get(region.id) && !isSelected && replace(region, fresh)) shown.set(region.id, html);
    }
    enhance();
  }
}

// The form stays on the page, because a browser would forget the chosen files.
async function checkOrSubmit(event) {
  event.preventDefault();
  const outcome = document.getElementById("outcome");
  const body = new FormData(event.target, event.submitter);
  for (const button of all("button", outcome)) button.disabled = true;
  event.submitter.textContent = event.submitter.value === "submit" ? "Submitting…" : "Checking…";
  const reply = await fetch("/submit", { method: "POST", body, headers: { "X-Live": "1" } }).catch(() => null);
  if (reply?.redirected) return location.assign(reply.url);
  const page = parse((await reply?.text()) ?? "");
  const fresh = page.getElementById("outcome");
  if (fresh) {
    outcome.replaceChildren(...fresh.childNodes);
  } else {
    const problem = Object.assign(document.createElement("p"), { className: "notice bad" });
    problem.textContent = page.querySelector(".lines")?.textContent ?? "There was no answer. If you were submitting, look at Jobs before you try again.";
    const again = Object.assign(document.createElement("button"), { name: "do", value: "check", textContent: "Check again" });
    outcome.replaceChildren(problem, again);
  }
  outcome.focus();
}

document.addEventListener("change", ({ target }) => {
  if ("tickAll" in target.dataset) for (const box of all(TICKS, target.form)) box.checked = target.checked;
  enhance();
});
document.addEventListener("click", async ({ target }) => {
  if ("copy" in target.dataset) {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
  } else if ("themeSwitch" in target.dataset) {
    const root = document.documentElement;
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
  }
});
for (const form of all("[data-submit]")) {
  form.addEventListener("submit", checkOrSubmit);
  // What was checked is what is submitted.
  form.addEventListener("input", () => form.querySelector("button[value=submit]")?.remove());
}
for (const log of all("[data-stay-at-end]")) log.scrollTop = log.scrollHeight;
enhance();
if (all("[data-live]").length) keepCurrent();
