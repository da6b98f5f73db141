import { headersFor, sessionHeaders } from "/statekernel-session.js";

const answer = await fetch("/v1/openapi.json", { headers: sessionHeaders() }).catch(() => null);

if (answer?.ok) {
  SwaggerUIBundle({
    spec: await answer.json(),
    dom_id: "#api",
    deepLinking: true,
    validatorUrl: null,
    defaultModelsExpandDepth: 0,
    defaultModelExpandDepth: 4,
    showMutatedRequest: false, // Or the curl command that it shows would hold the session's key.
    requestInterceptor(request) {
      Object.assign(request.headers, headersFor(new URL(request.url, location.href)));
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
