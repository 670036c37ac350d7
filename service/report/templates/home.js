// Turns the target field into a list of the chosen file's columns. The form works without it.
const form = document.forms[0];
const error = document.getElementById("error");
form.elements.file.addEventListener("change", async () => {
  const body = new FormData();
  body.append("file", form.elements.file.files[0]);
  const reply = await fetch(new URL("/columns", location.origin), { method: "POST", body });
  const found = await reply.json();
  error.hidden = reply.ok;
  if (!reply.ok) {
    error.textContent = found.detail;
    return;
  }
  const typed = form.elements.target.value;
  const list = Object.assign(document.createElement("select"), { name: "target" });
  for (const name of found) list.add(new Option(name, name));
  list.value = found.includes(typed) ? typed : found.at(-1);
  form.elements.target.replaceWith(list);
});
