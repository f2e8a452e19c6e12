// The dialog that turns a run into an eval case.
import { $ } from "./dom.js";
import { get, post } from "./server.js";
import { redraw } from "./state.js";

export async function offerCase(run) {
  try {
    $("case-text").value = (await get("dev/draft", { run_id: run.run_id })).text;
  } catch (failure) {
    run.problem = { place: "run", text: failure.message, status: failure.status };
    return redraw();
  }
  $("case-name").value = run.title.slice(0, 40);
  $("case-problem").textContent = "";
  $("case-form").onsubmit = (event) => {
    event.preventDefault();
    saveCase(run);
  };
  $("case").showModal();
}

async function saveCase(run) {
  $("case-save").disabled = true;
  try {
    const response = await post("dev/case", { name: $("case-name").value, text: $("case-text").value });
    run.savedCase = (await response.json()).path;
    $("case").close();
    redraw();
  } catch (failure) {
    $("case-problem").textContent = failure.message;
  }
  $("case-save").disabled = false;
}

$("case-cancel").onclick = () => $("case").close();
