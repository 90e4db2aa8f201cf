// Keeps a page current. All HTML comes from the server, which has escaped what is in it.
//
// data-refresh  The address to fetch now and then. Each data-region is replaced by its new self.
// data-changes  A stream of patches, for a run's page.
// data-announce A screen reader is told when its text changes.
// data-closed   The request or the run has ended, so forms with data-needs-open are disabled.

const REFRESH_MS = 4000;
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat("en");

let source, timer, refreshing;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

function age(moment) {
  const seconds = (moment - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  if (unit) return relative.format(Math.trunc(seconds / length), unit);
  return seconds > 5 ? "in under a minute" : "just now";
}

export function showTimes(root = document) {
  for (const time of all("time", root)) {
    const moment = new Date(time.dateTime);
    time.title = moment.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const text = time.dataset.shows === "age" ? age(moment) : time.title;
    if (time.textContent !== text) time.textContent = text;
  }
}

function warn(text) {
  const warning = document.getElementById("offline");
  if (text && warning.textContent !== text) warning.textContent = text;
  warning.hidden = !text;
}

function announce(text) {
  if (text) document.getElementById("news").textContent = text;
}

function announced(element) {
  const marked = element.matches("[data-announce]") ? element : element.querySelector("[data-announce]");
  return marked?.textContent.trim();
}

// The person keeps their place: what they have unfolded stays so, and the focus stays put.
function replace(old, fresh) {
  const unfolded = all("details[open] > summary[id]", old).map((summary) => summary.id);
  for (const summary of all("summary[id]", fresh)) {
    if (unfolded.includes(summary.id)) summary.parentElement.open = true;
  }
  if (old.isEqualNode(fresh)) return;
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  if (announced(old) !== announced(fresh)) announce(announced(fresh));
  old.replaceWith(fresh);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  if (fresh.matches("[data-closed]")) {
    // What has been typed stays on the page.
    for (const button of all("[data-needs-open] button")) button.disabled = true;
    for (const notice of all("[data-while-open]")) notice.remove();
  }
}

async function refresh() {
  const address = document.querySelector("[data-refresh]")?.dataset.refresh;
  if (!address) return;
  const began = performance.now();
  const { signal } = (refreshing = new AbortController());
  try {
    const response = await fetch(address, { headers: { Accept: "text/html" }, redirect: "manual", signal });
    const page = parse(await response.text());
    if (response.ok) {
      showTimes(page);
      document.title = page.title;
      for (const old of all("[data-region]")) {
        const fresh = page.getElementById(old.id);
        if (fresh) replace(old, fresh);
      }
      warn("");
    } else {
      const cause = page.querySelector("[data-problem]")?.textContent ?? "Reload it, and sign in again if asked.";
      warn(`This page is not up to date. ${cause}`);
    }
  } catch {
    if (signal.aborted) return;
    warn("This page is not up to date, because the server cannot be reached. Trying again.");
  }
  // A slow server is asked less often.
  timer = setTimeout(refresh, Math.max(REFRESH_MS, 5 * (performance.now() - began)));
}

function patch({ id, parent, html }) {
  const fresh = parse(html).body.firstElementChild;
  showTimes(fresh);
  const old = document.getElementById(id);
  if (fresh.matches("li")) announce(fresh.querySelector("[data-reply]")?.textContent);
  if (old) replace(old, fresh);
  else document.getElementById(`${parent}-steps`)?.append(fresh);
}

function follow() {
  const story = document.querySelector("[data-changes]");
  if (!story) return;
  source = new EventSource(story.dataset.changes);
  source.onmessage = (event) => {
    const page = document.documentElement;
    const isAtEnd = scrollY > 0 && scrollY + innerHeight > page.scrollHeight - 120;
    JSON.parse(event.data).forEach(patch);
    if (isAtEnd) scrollTo(0, page.scrollHeight);
    warn("");
  };
  source.addEventListener("end", () => source.close());
  source.onerror = () => {
    source.close();
    warn("This page is not up to date. Trying again. If this lasts, reload it.");
    timer = setTimeout(follow, REFRESH_MS);
  };
}

// A hidden tab asks for nothing, which also frees its connection for the other tabs.
export function restart(delay = REFRESH_MS) {
  clearTimeout(timer);
  refreshing?.abort();
  source?.close();
  showTimes();
  if (document.hidden) return;
  if (document.querySelector("[data-changes]")) follow();
  else timer = setTimeout(refresh, delay);
}

document.addEventListener("visibilitychange", () => restart(0));
setInterval(showTimes, 20_000);
restart();
