// Unlike a cookie, local storage belongs to one port. The prefix tells that port's workers apart.
const { secret, path } = document.documentElement.dataset;
const prefix = new URL(".", location.href).pathname.slice(0, -1);
localStorage.setItem(`statekernel-secret${prefix}`, secret);
location.replace(path);
