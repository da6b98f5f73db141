import { sessionHeaders } from "../statekernel.js";
import { forgetDrafts } from "../workbench/data/draft.js";

// A click is needed, so that no other site can end a session by linking here.
const button = document.querySelector("button");
const status = document.querySelector("[role=status]");

button.addEventListener("click", async () => {
  const request = { method: "DELETE", headers: sessionHeaders() };
  const answer = await fetch("v1/session", request).catch(() => null);
  button.hidden = answer !== null && (answer.ok || answer.status === 401);
  if (button.hidden) forgetDrafts();
  status.textContent = button.hidden
    ? "You are logged out."
    : "The worker could not end the session. Try again.";
});
button.disabled = false;
button.focus();
