import { sessionHeaders } from "../statekernel.js";
import { withExactNumbers } from "./docs-numbers.js";

const answer = await fetch("v1/openapi.json", { headers: sessionHeaders() }).catch(() => null);

if (answer?.ok) {
  SwaggerUIBundle({
    ...withExactNumbers(await answer.text()),
    dom_id: "#api",
    deepLinking: true,
    validatorUrl: null,
    defaultModelsExpandDepth: 0,
    defaultModelExpandDepth: 4,
    showMutatedRequest: false, // The curl command would show the session's secret.
    requestInterceptor(request) {
      Object.assign(request.headers, sessionHeaders());
      return request;
    },
  });
} else {
  document.querySelector("nav").hidden = true;
  document.querySelector("main").hidden = false;
  document.querySelector("[role=alert]").textContent =
    answer?.status === 401
      ? "This browser has no session, or it has ended. In a terminal, run:"
      : "The worker did not give its API. Check that it is running, then run:";
}
