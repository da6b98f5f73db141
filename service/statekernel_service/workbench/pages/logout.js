import { sessionHeaders } from "../statekernel.js";

// A click is needed, so that no other site can end a session by linking here.
const button = document.querySelector("button");
const status = document.querySelector("[role=status]");

button.addEventListener("click", async () => {
  const request = { method: "DELETE", headers: sessionHeaders() };
  const answer = await fetch("v1/session", request).catch(() => null);
  button.hidden = answer !== null && (answer.ok || answer.status === 401);
  status.textContent = button.hidden
    ? "You are logged out."
    : "The worker could not end the session. Try again.";
});
