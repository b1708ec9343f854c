const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const parts = [...byId("parts").content.children], steps = all("#words article");
const slider = byId("slider"), view = byId("view"), last = steps.length - 1;
const STEP_MS = 900, PAUSE_MS = 2500, REMEMBER_MS = 100;
let now = 0, playing = null, remembering = null;

function show(index) {
  steps[now].hidden = true;
  now = Math.max(0, Math.min(last, index));
  steps[now].hidden = false;
  slider.value = now;
  const table = tables[now][view.value === "mover" ? steps[now].dataset.mover : view.value];
  byId("table").replaceChildren(...table.map((part) => parts[part].cloneNode(true)));
  // Advice is about a hand, so it is shown only in a view that has that hand.
  for (const part of all("[data-seat]")) {
    part.hidden = !["mover", "all", part.dataset.seat].includes(view.value);
  }
  for (const button of all("[data-move]")) {
    button.classList.toggle("current", Number(button.dataset.move) === moveNumbers[now]);
  }
  for (const box of all("aside, #words")) box.scrollTop = 0;
  clearTimeout(remembering); // browsers limit how often the history may change
  remembering = setTimeout(() => history.replaceState({ now, view: view.value }, ""), REMEMBER_MS);
}

function pause() {
  clearTimeout(playing);
  playing = null;
  byId("play").textContent = "Play";
}

function playFrom(index) {
  show(index);
  if (now === last) return pause();
  playing = setTimeout(() => playFrom(now + 1), "pause" in steps[now].dataset ? PAUSE_MS : STEP_MS);
  byId("play").textContent = "Pause";
}

function go(index) {
  pause();
  show(index);
}

function nextView() {
  view.selectedIndex = (view.selectedIndex + 1) % view.length;
  show(now);
}

function nextMistake() {
  const marked = all(".verdict:not([hidden])").map((each) => steps.indexOf(each.parentElement));
  go(marked.find((index) => index > now) ?? marked[0] ?? now);
}

const KEYS = {
  arrowleft: () => go(now - 1),
  arrowright: () => go(now + 1),
  home: () => go(0),
  end: () => go(last),
  " ": () => playing === null ? playFrom(now === last ? 1 : now + 1) : pause(),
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
byId("back").onclick = KEYS.arrowleft;
byId("forward").onclick = KEYS.arrowright;
byId("play").onclick = KEYS[" "];
byId("next-mistake")?.addEventListener("click", nextMistake);
byId("explain").onclick = () => {
  byId("help").open = true;
  byId("help").scrollIntoView({ block: "start" });
};
for (const button of all("[data-move]")) {
  button.onclick = () => go(moveNumbers.indexOf(Number(button.dataset.move)));
}
slider.oninput = () => go(Number(slider.value));
view.onchange = () => show(now);
window.onpagehide = pause;

// A reload comes back to the same step, though the file may since hold another game.
const kept = history.state ?? { now: 0 };
if ([...view.options].some((option) => option.value === kept.view)) view.value = kept.view;
show(kept.now);
