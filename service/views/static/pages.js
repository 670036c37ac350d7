// What htmx does not do by itself. Every page works without this file.
const on = (name, act) => document.addEventListener(name, act);
const message = document.getElementById("message");

function say(words) {
  const note = Object.assign(document.createElement("p"), { className: "note bad" });
  note.textContent = words;
  message.replaceChildren(note);
}

on("htmx:sendError", () =>
  say("The service does not answer. Nothing that you entered is lost: try again when it is back."),
);

// A finished fit's page leaves the history, or Back would bounce off it.
on("htmx:beforeOnLoad", (event) => {
  const next = event.detail.xhr.getResponseHeader("hx-redirect");
  if (!next || !document.getElementById("progress")) return;
  event.preventDefault();
  location.replace(next);
});

on("htmx:beforeSwap", ({ detail }) => {
  if (detail.xhr.getResponseHeader("x-request-id")) return message.replaceChildren();
  detail.shouldSwap = false; // A proxy answered in the service's place.
  say(
    detail.xhr.status === 413
      ? "The file is larger than the network here lets through. Use a smaller one."
      : "The service cannot be reached. Nothing that you entered is lost: try again shortly.",
  );
});

on("htmx:beforeRequest", ({ target, detail }) => {
  const bar = target.querySelector(".busy progress");
  if (!bar) return;
  const words = target.querySelector(".busy span");
  bar.value = 0;
  words.textContent = "Uploading…";
  detail.xhr.upload.addEventListener("progress", ({ loaded, total }) => {
    bar.value = loaded / total;
    words.textContent = `Uploading: ${Math.floor((100 * loaded) / total)}%`;
  });
  detail.xhr.upload.addEventListener("load", () => {
    bar.removeAttribute("value");
    words.textContent = "Reading the file…";
  });
});

// Choosing the same file again fires no change, so after a failure there is a button.
on("htmx:afterRequest", ({ target }) => {
  const again = target.querySelector?.(".again");
  if (again) again.hidden = !message.hasChildNodes();
});

on("click", async ({ target }) => {
  const code = document.getElementById(target.dataset?.copy);
  if (!code) return;
  code.select();
  // Browsers offer the clipboard only over HTTPS and on localhost.
  await (navigator.clipboard?.writeText(code.value) ?? document.execCommand("copy"));
  target.nextElementSibling.textContent = "Copied.";
});
