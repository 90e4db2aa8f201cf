// Sends forms without leaving the page, so that a failure loses nothing that was typed.
// A form with data-draft also keeps its text for this tab, through a reload or a new sign-in.

import { parse, restart } from "./live.js";

const keyOf = (form) => `batonpass ${location.pathname} ${form.dataset.draft}`;
const isTicked = (field) => ["radio", "checkbox"].includes(field.type);
const fieldsOf = (form) => [...form.querySelectorAll("textarea, select, input:not([type=hidden], [type=file])")];

// A browser may forbid storage, and then the forms work without drafts.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

function save(form) {
  const values = fieldsOf(form).map((field) => (isTicked(field) ? field.checked : field.value));
  withStorage((storage) => storage.setItem(keyOf(form), JSON.stringify(values)));
}

function restore(form) {
  const values = withStorage((storage) => JSON.parse(storage.getItem(keyOf(form))));
  const fields = fieldsOf(form);
  if (values?.length !== fields.length) return;
  fields.forEach((field, index) => {
    const property = isTicked(field) ? "checked" : "value";
    if (field[property] === values[index]) return;
    field[property] = values[index];
    field.closest("details")?.setAttribute("open", "");
  });
}

function report(form, text) {
  document.getElementById("failure")?.remove();
  const notice = Object.assign(document.createElement("p"), { id: "failure", className: "notice bad", tabIndex: -1 });
  notice.setAttribute("role", "alert");
  notice.textContent = text;
  if (form.dataset.draft) form.append(notice);
  else document.querySelector("main").prepend(notice);
  notice.focus();
}

async function send(form, button) {
  // `form.action` would give the buttons that are named "action".
  const options = { method: "POST", body: new FormData(form, button), headers: { Accept: "text/html" } };
  if (form.enctype !== "multipart/form-data") options.body = new URLSearchParams(options.body);
  const response = await fetch(form.getAttribute("action"), options);
  if (response.redirected) {
    withStorage((storage) => storage.removeItem(keyOf(form)));
    return location.assign(response.url);
  }
  const page = parse(await response.text());
  const [problem, main] = [page.querySelector("[data-problem]"), page.querySelector("main")];
  if (response.status === 401) {
    report(form, "You have been signed out. Reload this page to sign in again. Your text is kept.");
  } else if (problem || !main) {
    report(form, problem?.textContent ?? `The server answered with status ${response.status}.`);
  } else {
    document.querySelector("main").replaceWith(main);
    main.querySelector("[autofocus]")?.focus();
    restart();
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.matches("[data-sign-out]")) return withStorage((storage) => storage.clear());
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  try {
    await send(form, event.submitter);
  } catch {
    report(form, "The server could not be reached, so this may not have arrived. It is safe to send it again.");
  } finally {
    form.ariaBusy = null;
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.form?.dataset.draft) save(target.form);
});

document.querySelectorAll("form[data-draft]:not([data-posted])").forEach(restore);
