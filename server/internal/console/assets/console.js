// Conveniences on top of pages that work without script. Nothing here writes HTML.
"use strict";

const all = (selector) => document.querySelectorAll(selector);

// A sign-in link has its token in the fragment, which no server or proxy is sent.
function signInFromLink() {
  const form = document.getElementById("login");
  const found = /^#token=(.+)$/.exec(location.hash);
  if (!form || !found) return;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    form.elements.token.value = decodeURIComponent(found[1]);
  } catch {
    form.elements.token.value = found[1];
  }
  form.submit();
}
signInFromLink();
addEventListener("hashchange", signInFromLink);

for (const button of all("[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const text = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch { // there is no clipboard on plain HTTP
      getSelection().selectAllChildren(text);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

// A button shows that it is at work, and a second press sends nothing.
addEventListener("submit", (event) => {
  const button = event.submitter;
  if (!button || event.target.method !== "post") return;
  if (button.ariaBusy === "true" || (button.dataset.confirm && !confirm(button.dataset.confirm))) {
    event.preventDefault();
    return;
  }
  button.ariaBusy = "true";
});
const rest = () => all("[aria-busy]").forEach((button) => (button.ariaBusy = null));
addEventListener("pageshow", rest);
addEventListener("input", rest);

// The page follows a run and reloads at its end, unless that would lose typing or send a form again.
let keepPage = document.querySelector("[role=alert]") !== null;
addEventListener("input", () => (keepPage = true));

async function follow(progress) {
  for (let delay = 250; ; delay = Math.min(delay * 2, 2000)) {
    await new Promise((resume) => setTimeout(resume, delay));
    try {
      const reply = await fetch(progress.dataset.progress);
      if (reply.redirected || reply.status === 403 || reply.status === 404) return;
      const run = await reply.json();
      if (!reply.ok) continue;
      progress.textContent = run.text;
      if (!run.ended) continue;
      if (keepPage) progress.textContent += ". Reload to see the result.";
      else location.reload();
      return;
    } catch {
      progress.textContent = "Waiting for the server";
    }
  }
}
all("[data-progress]").forEach(follow);

for (const box of all(".code textarea")) {
  const gutter = box.previousElementSibling;
  const number = () => {
    const lines = box.value.split("\n").length;
    gutter.textContent = Array.from({ length: lines }, (_, i) => i + 1).join("\n");
    box.rows = Math.min(Math.max(lines + 1, 6), 26);
  };
  gutter.hidden = false;
  number();
  box.addEventListener("input", number);
  box.addEventListener("scroll", () => (gutter.scrollTop = box.scrollTop));
}

document.querySelector("[name=mode][value=own]")?.addEventListener("change", (event) => {
  const { backfill_sql: backfill, incremental_sql: incremental } = event.target.form.elements;
  if (incremental.value.trim() !== "") return;
  incremental.value = backfill.value;
  incremental.dispatchEvent(new Event("input"));
});

document.getElementById("backfill_sql")?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) document.querySelector("[value=preview]").click();
});

// After the browser's own jump to the step, go to the field at fault and select its line.
addEventListener("load", () => setTimeout(() => {
  if (location.hash === "#step-publish" && !document.querySelector(".steps")) {
    history.replaceState(null, "", location.pathname); // a redirect keeps the form's fragment
  }
  const field = document.querySelector("[aria-invalid]");
  if (!field) return document.querySelector(".steps [role=alert]")?.scrollIntoView({ block: "center" });
  if (field.dataset.line) {
    const lines = field.value.split("\n").slice(0, Number(field.dataset.line));
    const end = lines.join("\n").length;
    field.setSelectionRange(end - lines.at(-1).length, end);
  }
  field.focus();
  field.closest(".field").scrollIntoView({ block: "center" });
}));
