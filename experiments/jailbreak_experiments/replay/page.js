"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const { shapes, parts, layouts, steps, policy } = JSON.parse(byId("data").textContent);
const slider = byId("slider"), view = byId("view"), list = byId("moves");
const last = steps.length - 1, hasRoom = matchMedia("(width >= 1000px)");
const STEP_MS = 700, ROUND_END_MS = 2500;
let now = 0, timer = null;

const oneSeat = () => !["mover", "all"].includes(view.value);
// An opinion or a review of a move could give away the hand that it was made from.
const maySee = (seat) => !oneSeat() || String(seat) === view.value;

function show(index) {
  now = Math.max(0, Math.min(last, index));
  const step = steps[now], { size, frames } = hasRoom.matches ? layouts.wide : layouts.narrow;
  byId("table").setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  byId("table").innerHTML = frames[view.value === "mover" ? step.mover : view.value][now]
    .flatMap((part) => parts[part].map((shape) => shapes[shape])).join("");
  slider.value = now;
  byId("count").textContent = `${step.made} of ${steps[last].made} moves`;
  byId("move").textContent = step.label + (now === last ? step.end : "");
  showOpinion(step);
  showReview(step);
  showList();
}

function showOpinion({ seat, opinion }) {
  const words = byId("opinion"), table = byId("chances");
  table.replaceChildren();
  if (!policy) return;
  if (!opinion) {
    words.textContent = `Step to a move for the opinion of ${policy}.`;
  } else if (!maySee(seat)) {
    words.textContent = `The opinion of ${policy} is hidden: it could give away seat ${seat}'s hand.`;
  } else {
    words.textContent = opinion.words;
    for (const [name, chance, wasMade] of opinion.chances) {
      const row = table.insertRow(), bar = document.createElement("div");
      row.className = wasMade ? "made" : "";
      row.insertCell().textContent = wasMade ? `${name} (made)` : name;
      row.insertCell().textContent = `${(100 * chance).toFixed(1)}%`;
      bar.style.width = `${100 * chance}%`;
      row.insertCell().append(bar);
    }
  }
}

function showReview({ seat, verdict }) {
  byId("verdict").textContent = maySee(seat) ? verdict : "";
  for (const part of all("[data-seat]")) part.toggleAttribute("hidden", !maySee(part.dataset.seat));
  for (const end of ["x1", "x2"]) byId("now")?.setAttribute(end, `${100 * now / (last || 1)}%`);
}

function showList() {
  steps.forEach((step, index) => {
    const item = list.children[index];
    item.hidden = oneSeat() && index > now;
    item.textContent = item.hidden ? "" : step.label;
    item.className = step.verdict && maySee(step.seat) ? "mistake" : "";
    item.ariaCurrent = index === now ? "step" : null;
  });
  const item = list.children[now], top = item.offsetTop - list.scrollTop;
  if (top < 0 || top > list.clientHeight - item.offsetHeight) {
    list.scrollTop = item.offsetTop - list.clientHeight / 2;
  }
}

function pause() {
  clearTimeout(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function playFrom(index) {
  show(index);
  if (now === last) return pause();
  timer = setTimeout(() => playFrom(now + 1), steps[now].endsRound ? ROUND_END_MS : STEP_MS);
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
  const marked = steps.flatMap((step, index) => step.verdict && maySee(step.seat) ? [index] : []);
  go(marked.find((index) => index > now) ?? marked[0] ?? now);
}

const KEYS = {
  arrowleft: () => go(now - 1),
  arrowright: () => go(now + 1),
  home: () => go(0),
  end: () => go(last),
  " ": () => timer === null ? playFrom(now === last ? 0 : now) : pause(),
  v: nextView,
  m: nextMistake,
};
// A key does the same whichever control has the focus. Firefox presses a button on Space's release.
document.onkeydown = document.onkeyup = (event) => {
  const act = KEYS[event.key.toLowerCase()];
  if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (event.type === "keydown") act();
};
byId("back").onclick = KEYS.arrowleft;
byId("forward").onclick = KEYS.arrowright;
byId("play").onclick = KEYS[" "];
slider.oninput = () => go(Number(slider.value));
view.onchange = hasRoom.onchange = () => show(now);
window.onpagehide = pause;

steps.forEach((_, index) => list.appendChild(document.createElement("li")).dataset.step = index);
document.onclick = ({ target, clientX }) => {
  const jump = target.closest("[data-step]"), chart = target.closest("#chart")?.getBoundingClientRect();
  if (jump) go(Number(jump.dataset.step));
  else if (chart) go(Math.round(last * (clientX - chart.left) / chart.width));
};

// The browser would restore the controls alone, so they opt out, and all is restored from here.
window.onbeforeunload = () => history.replaceState({ now, view: view.value }, "");
const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
const kept = cameBack && history.state || { now, view: view.value };
view.value = kept.view;
show(kept.now);
