// The list of domains, their number, and how well they score.

import { setCount, startDomain } from "./actions.js";
import { domainCard } from "./card.js";
import { byId, counted, element, fill, percent, swatch, whole } from "./dom.js";
import { change, listedDomains, overview, state, watch } from "./state.js";

export function sizesHere() {
  const { sizes, sections } = state.labelling;
  return sizes[sections.indexOf(state.section.index)];
}

function domainRow(domain, code, sizes) {
  const isChosen = domain.id === state.chosen;
  const spots = sizes[code] ?? 0;
  const markers = state.facts
    .get(domain.id)
    ?.markers.slice(0, 3)
    .map(({ name }) => name);
  const share = spots ? percent(spots / sizes.reduce((sum, size) => sum + size)) : "–";
  const onclick = () => change({ chosen: isChosen ? null : domain.id });
  const head = element(
    "button",
    { className: "row", "aria-expanded": isChosen, "data-key": `domain:${domain.id}`, onclick },
    swatch(domain.colour),
    element("strong", { title: domain.name }, domain.name),
    element("small", {}, !isChosen && markers?.join(", ")),
    element("span", { className: "value" }, share),
  );
  return element(
    "li",
    { className: isChosen ? "chosen" : "" },
    head,
    isChosen && domainCard(domain, code, spots),
  );
}

let listedChoice = null;
const press = { isDown: false, isStale: false };

function onRelease() {
  press.isDown = false;
  if (press.isStale) listDomains();
}

function listDomains() {
  // A button that is replaced between its press and its release loses the click.
  press.isStale = press.isDown;
  if (press.isDown) return;
  const sizes = sizesHere();
  const field = () => byId("domains").querySelector(".name input");
  const typing =
    state.chosen === listedChoice && field() === document.activeElement ? field() : null;
  const [text, start, end] = [typing?.value, typing?.selectionStart, typing?.selectionEnd];
  // Replacing the field must not count as leaving it.
  if (typing) typing.onblur = null;
  fill(
    byId("domains"),
    listedDomains().map((domain, code) => domainRow(domain, code, sizes)),
  );
  if (typing?.dataset.isTyped) {
    Object.assign(field(), { value: text }).setSelectionRange(start, end);
    field().dataset.isTyped = "yes";
  }
  byId("domains").classList.toggle("stale", !state.details);
  if (state.chosen !== listedChoice)
    byId("domains").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  listedChoice = state.chosen;
}

function showCount() {
  const { count, range, isAsFound } = state.labelling;
  Object.assign(byId("count"), { min: range[0], max: range[1], disabled: range[0] === range[1] });
  if (!state.busy) byId("count").value = count;
  byId("count-shown").textContent = counted(count, overview.noun);
  byId("count-note").textContent = isAsFound ? "as found" : "changed";
}

function showStatus() {
  const { nMarks } = state.labelling;
  const { scores, accuracy } = state.details ?? {};
  const line = (label, value, title = "") =>
    element("p", { title }, element("span", {}, label), element("b", {}, value));
  const ari = scores && `ARI ${scores.ari.toFixed(3)}, NMI ${scores.nmi.toFixed(3)}`;
  if (!state.details && byId("status").childElementCount)
    return byId("status").classList.add("stale");
  byId("status").classList.remove("stale");
  fill(
    byId("status"),
    ari &&
      line(
        "Against the annotation",
        ari,
        `On ${counted(scores.n_spots, `unmarked ${overview.spot}`)}`,
      ),
    nMarks > 0 &&
      line(`Marked ${overview.spot}s`, overview.live ? `${whole(nMarks)}, saved` : whole(nMarks)),
    nMarks > 0 && !overview.live && element("small", {}, "To apply them, press Download."),
    accuracy &&
      line(
        "Strokes predicted",
        percent(accuracy.share),
        `Each of ${accuracy.strokes} strokes was left out in turn`,
      ),
  );
}

function onNewDomain(event) {
  event.preventDefault();
  const input = byId("new-name");
  if (input.value.trim()) startDomain(input.value.trim());
  input.value = "";
}

export function setUpPanel() {
  byId("count").oninput = ({ target }) => setCount(Number(target.value));
  byId("new-domain").onsubmit = onNewDomain;
  byId("domains").onpointerdown = ({ target }) =>
    (press.isDown = Boolean(target.closest("button")));
  for (const type of ["pointerup", "pointercancel"])
    addEventListener(type, () => setTimeout(onRelease));
  byId("domains").oninput = ({ target }) => (target.dataset.isTyped = "yes");
  byId("domains").onkeydown = ({ target, key }) =>
    ["Enter", "Escape"].includes(key) && delete target.dataset.isTyped;
  watch(["labelling", "details", "chosen", "colourBy", "tool"], listDomains);
  watch(["labelling", "busy"], () => state.labelling && showCount());
  watch(["details"], showStatus);
}
