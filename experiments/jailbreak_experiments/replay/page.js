"use strict";
const byId = (id) => document.getElementById(id);
const { shapes, parts, frames, moves, lastMover, end, policy } = JSON.parse(byId("data").textContent);
const slider = byId("slider"), view = byId("view"), list = byId("moves");
const STEP_MS = 700;
let made = 0, timer = null;

function show(count) {
  made = Math.max(0, Math.min(moves.length, count));
  const move = moves[made], mover = String(move ? move.seat : lastMover);
  const shown = view.value === "mover" ? mover : view.value;
  byId("table").innerHTML = frames[shown][made]
    .flatMap((part) => parts[part].map((shape) => shapes[shape])).join("");
  slider.value = made;
  byId("count").textContent = `${made} of ${moves.length} moves`;
  byId("next").textContent = move ? `Next, seat ${mover}: ${move.name}` : `The game is ${end}.`;
  showOpinion(move, shown === mover || shown === "all");

  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const item = list.children[made];
  item.setAttribute("aria-current", "step");
  const top = item.offsetTop - list.scrollTop;
  if (top < 0 || top > list.clientHeight - item.offsetHeight) {
    list.scrollTop = item.offsetTop - list.clientHeight / 2;
  }
  if (made === moves.length) pause();
}

function showOpinion(move, seesMover) {
  const opinion = byId("opinion"), table = byId("chances");
  opinion.textContent = "";
  table.replaceChildren();
  if (!policy || !move) return;
  if (!seesMover) {
    opinion.textContent = `The opinion of ${policy} is hidden: it could give away seat ${move.seat}'s hand.`;
  } else if (!move.chances) {
    opinion.textContent = `${policy} would choose: ${move.choice}`;
  } else {
    const value = (move.value > 0 ? "+" : "") + move.value.toFixed(2);
    opinion.textContent = `${policy} gives seat ${move.seat} a value of ${value}, and these probabilities:`;
    for (const [name, chance, wasMade] of move.chances) {
      const row = table.insertRow(), bar = document.createElement("div");
      row.className = wasMade ? "made" : "";
      row.insertCell().textContent = wasMade ? `${name} (made)` : name;
      row.insertCell().textContent = `${(100 * chance).toFixed(1)}%`;
      bar.style.width = `${100 * chance}%`;
      row.insertCell().append(bar);
    }
  }
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (timer !== null) return pause();
  if (made === moves.length) show(0);
  timer = setInterval(() => show(made + 1), STEP_MS);
  byId("play").textContent = "Pause";
}

function go(count) {
  pause();
  show(count);
}

function nextView() {
  view.selectedIndex = (view.selectedIndex + 1) % view.length;
  show(made);
}

const KEYS = {
  ArrowLeft: () => go(made - 1),
  ArrowRight: () => go(made + 1),
  Home: () => go(0),
  End: () => go(moves.length),
  " ": playOrPause,
  v: nextView,
  V: nextView,
};
document.addEventListener("keydown", (event) => {
  const pressesControl = event.key === " " && event.target.matches("button, select");
  if (!(event.key in KEYS) || pressesControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
byId("back").onclick = KEYS.ArrowLeft;
byId("forward").onclick = KEYS.ArrowRight;
byId("play").onclick = playOrPause;
slider.oninput = () => go(Number(slider.value));
view.onchange = () => show(made);

["Start", ...moves.map((move, index) => `${index + 1}. Seat ${move.seat}: ${move.name}`)]
  .forEach((text, count) => {
    const item = list.appendChild(document.createElement("li"));
    item.textContent = text;
    item.onclick = () => go(count);
  });
show(0);
