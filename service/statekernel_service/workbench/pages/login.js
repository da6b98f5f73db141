import { keepKey } from "/statekernel-session.js";

const { key, path } = document.documentElement.dataset;
keepKey(key);
location.replace(path);
