const STEP_MS = 900;
const PAUSE_MS = 2500;
const REMEMBER_MS = 100;

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const rows = [...byId("rows").content.children];
const steps = all("#words article");
const last = steps.length - 1;
const side = document.querySelector("aside");
const slider = byId("slider");
const view = byId("view");

let now = 0;
let playTimer = null;
let rememberTimer = null;

function show(index) {
  steps[now].hidden = true;
  now = Math.max(0, Math.min(last, index));
  steps[now].hidden = false;
  byId("words").scrollTop = 0;
  slider.value = now;

  const table = tables[now][view.value === "mover" ? steps[now].dataset.mover : view.value];
  byId("table").replaceChildren(...table.map((row) => rows[row].cloneNode(true)));
  for (const button of all("[data-move]")) {
    button.classList.toggle("current", Number(button.dataset.move) === moveNumbers[now]);
  }
  follow();

  clearTimeout(rememberTimer); // browsers limit how often the history may change
  rememberTimer = setTimeout(() => history.replaceState({ now, view: view.value }, ""), REMEMBER_MS);
}

// Advice is about a hand, so it is shown only in a view that has that hand.
function applyView() {
  for (const part of all("[data-seat]")) {
    part.hidden = !["mover", "all", part.dataset.seat].includes(view.value);
  }
  if (byId("mistakes")) {
    const none = mistakeSteps().length === 0;
    byId("mistakes").hidden = none;
    byId("next-mistake").hidden = none;
    byId("no-mistakes").hidden = !none;
  }
  show(now);
}

function follow() {
  reveal(".to-move", byId("table"), byId("table"));
  reveal(".current", byId("move-list"), side);
}

// Scrolls a box, whose end `frame` may cut off. scrollIntoView would scroll all around it too.
function reveal(selector, box, frame) {
  const part = box.querySelector(selector)?.getBoundingClientRect();
  if (!part) return;
  const { top, bottom } = box.getBoundingClientRect();
  const roomAbove = part.top - top;
  const overhang = part.bottom - Math.min(bottom, frame.getBoundingClientRect().bottom);
  box.scrollTop += Math.min(roomAbove, Math.max(overhang, 0));
}

function pause() {
  clearTimeout(playTimer);
  playTimer = null;
  byId("play").textContent = "Play";
}

function playFrom(index) {
  show(index);
  if (now === last) return pause();
  const delay = "pause" in steps[now].dataset ? PAUSE_MS : STEP_MS;
  playTimer = setTimeout(() => playFrom(now + 1), delay);
  byId("play").textContent = "Pause";
}

function playOrPause() {
  if (playTimer !== null) pause();
  else playFrom(now === last ? 1 : now + 1);
}

function go(index) {
  pause();
  show(index);
}

// On a small screen, the words may have been scrolled away to reach the lists.
function goAndRead(index) {
  go(index);
  side.scrollTop = 0;
}

function mistakeSteps() {
  return all(".verdict:not([hidden])").map((verdict) => steps.indexOf(verdict.parentElement));
}

function nextMistake() {
  const marked = mistakeSteps();
  goAndRead(marked.find((index) => index > now) ?? marked[0] ?? now);
}

function nextView() {
  view.selectedIndex = (view.selectedIndex + 1) % view.length;
  applyView();
}

const KEYS = {
  arrowleft: () => go(now - 1),
  arrowright: () => go(now + 1),
  home: () => goAndRead(0),
  end: () => goAndRead(last),
  " ": playOrPause,
  v: nextView,
  m: nextMistake,
};
document.onkeydown = (event) => {
  const act = KEYS[event.key.toLowerCase()];
  const pressesControl = event.key === " " && event.target.matches("button, summary, select");
  if (!act || pressesControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act();
};
// A control that kept the focus after a click would be pressed again by Space.
document.onclick = (event) => {
  const byPointer = event.detail > 0;
  if (byPointer) event.target.closest("button, summary")?.blur();
};

const stepOf = (button) => moveNumbers.indexOf(Number(button.dataset.move));
for (const button of all("#moves button")) button.onclick = () => go(stepOf(button));
for (const button of all("#mistakes button")) button.onclick = () => goAndRead(stepOf(button));
byId("back").onclick = KEYS.arrowleft;
byId("forward").onclick = KEYS.arrowright;
byId("play").onclick = playOrPause;
byId("next-mistake")?.addEventListener("click", nextMistake);
byId("moves").ontoggle = follow;
byId("explain").onclick = () => {
  byId("help").open = true;
  byId("help").scrollIntoView({ block: "start" });
};
slider.oninput = () => go(Number(slider.value));
view.onchange = applyView;
window.onresize = follow;
window.onpagehide = pause;

// A reload comes back to the same step, though the file may since hold another game.
const kept = history.state ?? { now: 0 };
if ([...view.options].some((option) => option.value === kept.view)) view.value = kept.view;
applyView();
show(kept.now);
