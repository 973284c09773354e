// Keeps the page current, and adds what plain HTML lacks. Without it, every page still reads and filters.
import { drawCharts } from "./charts.js";

const PAUSE_MS = 5000;
// A page that is slow to make is asked for less often.
const PAUSE_PER_MS_TAKEN = 10;
const LONGEST_PAUSE_MS = 60000;
const PATIENCE_MS = 120000;

const main = document.getElementById("main");
const live = document.getElementById("live");
const trouble = document.getElementById("trouble");
// The content as the server last sent it.
let shown = main.innerHTML;
let timer;
let isUpdating = false;

const isPaused = () => sessionStorage.getItem("paused") === "yes";
const isWanted = () => "live" in main.dataset && !isPaused() && !document.hidden;

function showState(cause = "", hold = "") {
  live.textContent = live.dataset.state = isPaused() || hold ? "Paused" : cause ? "Retrying" : "Live";
  trouble.textContent = hold ? `There is an update, which waits while ${hold}.` : cause && `What you see may be out of date: ${cause}.`;
}

function schedule(delay) {
  clearTimeout(timer);
  if (isWanted()) timer = setTimeout(update, delay);
}

async function update() {
  if (isUpdating) return;
  isUpdating = true;
  const started = performance.now();
  try {
    // Not the whole address, which may hold a password that fetch would refuse.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // Whoever may no longer read gets the sign-in page in place of the data.
    if ([401, 403].includes(response.status)) return location.reload();
    const hold = response.ok ? reasonToHold(page) : "";
    if (response.ok && !hold && isWanted()) replaceContent(page);
    const causes = { 404: "", 503: "the store does not answer" };
    showState(response.ok ? "" : (causes[response.status] ?? `the server answered ${response.status}`), hold);
  } catch {
    showState("the server does not answer");
  }
  isUpdating = false;
  const earned = PAUSE_PER_MS_TAKEN * (performance.now() - started);
  schedule(Math.min(Math.max(PAUSE_MS, earned), LONGEST_PAUSE_MS));
}

function reasonToHold(page) {
  if (page.getElementById("main").innerHTML === shown) return "";
  if (!getSelection().isCollapsed && !document.activeElement.matches("input")) return "text is selected";
  const open = [...main.querySelectorAll(".record[open]")];
  return open.some((it) => !page.getElementById(it.id)) ? "a row is open that it would push off the page" : "";
}

function replaceContent(page) {
  document.getElementById("account").replaceWith(page.getElementById("account"));
  if (page.getElementById("main").innerHTML === shown) return;
  shown = page.getElementById("main").innerHTML;
  document.title = page.title;
  Idiomorph.morph(main, [...page.getElementById("main").childNodes], {
    morphStyle: "innerHTML",
    callbacks: {
      beforeNodeMorphed(node, fresh) {
        if (node.matches?.(".plot")) node.dataset.chart = fresh.dataset.chart;
        return !node.matches?.(".plot, #filters, #period, [data-copied]");
      },
      beforeAttributeUpdated: (name) => name !== "open",
    },
  });
  finishContent();
}

function finishContent() {
  // On a phone each row becomes a block, and its cells carry their columns' names.
  for (const table of main.querySelectorAll(".card > .scroll > table")) {
    table.classList.add("labelled");
    for (const cell of table.querySelectorAll("td:not(:first-child)")) {
      cell.dataset.label = table.rows[0].cells[cell.cellIndex].textContent.trim();
    }
  }
  drawCharts();
}

async function copy(button) {
  const code = button.previousElementSibling;
  let word = "Copied";
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // Browsers keep the clipboard from pages that come by plain HTTP from another machine.
    getSelection().selectAllChildren(code);
    word = "Selected";
  }
  const announcement = document.getElementById("announcement");
  announcement.textContent = button.textContent = button.dataset.copied = word;
  setTimeout(() => {
    button.textContent = "Copy";
    announcement.textContent = "";
    delete button.dataset.copied;
  }, 1500);
}

live.hidden = !("live" in main.dataset);
live.addEventListener("click", () => {
  sessionStorage.setItem("paused", isPaused() ? "no" : "yes");
  showState();
  schedule(0);
});
document.addEventListener("visibilitychange", () => schedule(0));
document.addEventListener("click", ({ target }) => target.matches("[data-copy]") && copy(target));
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("#filters input");
  if (event.key !== "/" || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
// A preview is of the inputs as they were, and must not be confirmed once they differ.
document.addEventListener("input", ({ target }) => target.closest("#inputs") && document.getElementById("confirm")?.remove());
// Empty filters stay out of the URL.
document.addEventListener("formdata", ({ formData, target }) => {
  if (target.method === "get") for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

showState();
finishContent();
schedule(PAUSE_MS);
