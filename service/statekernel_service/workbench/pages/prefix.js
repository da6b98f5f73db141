// Served in place of the module's statekernel-prefix.js, from the top of the worker's paths.
export const prefix = new URL(".", import.meta.url).pathname.slice(0, -1);
