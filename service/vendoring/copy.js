// Copies the pinned libraries and their licences into the Workbench, or into the folder given.
// After a change to package.json, run `npm install && node copy.js` here.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const FILES = {
  "preact.js": "preact/dist/preact.mjs",
  "preact-hooks.js": "preact/hooks/dist/hooks.mjs",
  "preact.LICENSE.txt": "preact/LICENSE",
  "htm.js": "htm/dist/htm.mjs",
  "htm.LICENSE.txt": "htm/LICENSE",
};
const here = fileURLToPath(new URL(".", import.meta.url));
const target = process.argv[2] ?? join(here, "../statekernel_service/workbench/static/vendor");

mkdirSync(target, { recursive: true });
for (const [name, source] of Object.entries(FILES)) {
  const text = readFileSync(join(here, "node_modules", source), "utf8")
    // A bare name needs an import map, which the content security policy forbids.
    .replace('from"preact"', 'from"./preact.js"')
    .replace(/^\/\/# sourceMappingURL=.*\n?/m, "");
  writeFileSync(join(target, name), text);
}
