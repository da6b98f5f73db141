// The path under which the page's worker is mounted. A worker serves a file of its own in place of
// this one, as a copy that was bundled or moved cannot tell from its address.
export const prefix = "";
