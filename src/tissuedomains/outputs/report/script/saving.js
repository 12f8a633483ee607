// Taking work out of the page: names, marks, a results folder and figures.

import { inTurn } from "./actions.js";
import { byId, download, toast } from "./dom.js";
import { camera } from "./map.js";
import { snapshot } from "./snapshot.js";
import { overview, state } from "./state.js";

const FOLDER_EXISTS = 409;

/** Run a form's work, with its progress and any failure shown in the form. */
function onSubmit(form, waiting, work) {
  form.onsubmit = (event) => {
    event.preventDefault();
    const [output, button] = [form.querySelector("output"), event.submitter];
    if (button.ariaDisabled === "true") return;
    [output.textContent, output.className, button.ariaDisabled] = [waiting, "", true];
    inTurn(async () => {
      try {
        output.textContent = await work(Object.fromEntries(new FormData(form)));
      } catch (error) {
        [output.textContent, output.className] = [error.message, "error"];
      }
      button.ariaDisabled = false;
    });
  };
}

async function exportFigure({ format, width }) {
  const { section, colourBy, colouring, opacity } = state;
  const crop = [...camera.toPlace([0, 0]), ...camera.toPlace([camera.width, camera.height])];
  const options = {
    format,
    width: Number(width),
    crop: camera.isFitted ? null : crop,
    opacity,
    top: colouring.top ?? null,
  };
  download(
    `view.${format}`,
    await state.source.figure(section.index, { ...options, colour_by: colourBy }),
  );
  return `Downloaded as view.${format}.`;
}

async function saveFolder({ name, replace }) {
  try {
    const folder = await state.source.save(name.trim(), Boolean(replace));
    byId("replace").hidden = true;
    byId("replace").firstElementChild.checked = false;
    return `Saved in ${folder}`;
  } catch (error) {
    byId("replace").hidden = error.status !== FOLDER_EXISTS;
    throw error;
  }
}

/** Marks use the names shown, so they act on the renamed result. */
function showCommands({ isAsFound, count, domains }) {
  const isRenamed = !isAsFound || domains.some(({ id, name }) => id !== name);
  byId("rename-command").textContent = [
    ...(isAsFound ? [] : [`tissuedomains recut RESULTS --domains ${count} -o recut`]),
    `tissuedomains rename ${isAsFound ? "RESULTS" : "recut"} names.csv -o named`,
  ].join("\n");
  byId("refine-command").textContent =
    `tissuedomains refine ${isRenamed ? "named" : "RESULTS"} --marks marks.csv -o refined`;
}

function openSaving() {
  byId("download-marks").disabled = !state.labelling.nMarks;
  if (!overview.live) showCommands(state.labelling);
  byId("save-dialog").showModal();
}

export function setUpSaving() {
  const offer = (name, make) => () =>
    inTurn(async () => download(name, await make(state.section.index)));
  byId("open-saving").onclick = openSaving;
  byId("download-marks").onclick = offer("marks.csv", (index) => state.source.marksFile(index));
  if (overview.live) {
    byId("open-export").onclick = () => byId("export-dialog").showModal();
    byId("download-snapshot").onclick = offer("view.png", snapshot);
    onSubmit(byId("export-form"), "Drawing…", exportFigure);
    onSubmit(byId("save-form"), "Writing the tables, figures and report…", saveFolder);
  } else {
    byId("download-names").onclick = offer("names.csv", (index) => state.source.namesFile(index));
    byId("open-export").onclick = async () =>
      (await offer("view.png", snapshot)()) && toast("Downloaded as view.png.");
  }
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.querySelector(".close").onclick = () => dialog.close();
    dialog.onmousedown = ({ target }) => target === dialog && dialog.close();
  }
}
