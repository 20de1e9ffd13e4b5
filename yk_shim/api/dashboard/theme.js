// Light or dark: the system's choice, until the reader makes another.

const KEY = "yk-shim-theme";
const root = document.documentElement;
const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // The browser blocks storage, so a choice lasts only as long as the page.
  }
}

root.dataset.theme = withStorage((storage) => storage.getItem(KEY)) ?? "";

export function switchTheme() {
  const next = (root.dataset.theme || systemTheme()) === "dark" ? "light" : "dark";
  root.dataset.theme = next === systemTheme() ? "" : next;
  withStorage((storage) => storage.setItem(KEY, root.dataset.theme));
}
