// Sends each file as the body of a request of its own, so that nothing on the way has to hold it.
"use strict";

const uploader = document.querySelector("[data-upload]");
const report = document.getElementById("uploads");
let isUploading = false;

function put(address, body, onProgress) {
  return new Promise((done) => {
    const request = new XMLHttpRequest();
    request.open("PUT", address);
    request.setRequestHeader("Accept", "application/json");
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress?.(event.loaded);
    request.onloadend = () => {
      const problem = request.response?.message ?? "The upload broke off. Check that you are signed in, and try again.";
      done({ status: request.status, problem: request.response?.path === undefined ? problem : null });
    };
    request.send(body);
  });
}

async function upload(files) {
  if (isUploading || !files.length) return;
  isUploading = true;
  const total = files.reduce((sum, file) => sum + file.size, 0);
  const label = document.createElement("p");
  const bar = Object.assign(document.createElement("progress"), { max: total || 1, value: 0, ariaLabel: "Uploaded" });
  report.replaceChildren(label, bar);
  const problems = [];
  let sent = 0;
  let mayReplace = null;
  for (const [place, file] of files.entries()) {
    const name = file.webkitRelativePath || file.name;
    label.textContent = `Uploading ${name}, ${place + 1} of ${files.length}`;
    let address = uploader.dataset.upload + encodeURIComponent(name);
    // A trial finds a refusal before any byte is sent.
    let result = await put(`${address}&trial=1`, "");
    if (result.status === 409 && (mayReplace ??= confirm(`${result.problem} Replace the files that exist?`))) {
      result = await put(`${(address += "&replace=1")}&trial=1`, "");
    }
    if (!result.problem) result = await put(address, file, (bytes) => (bar.value = sent + bytes));
    if (result.problem) problems.push(`${name}: ${result.problem}`);
    bar.value = sent += file.size;
  }
  isUploading = false;
  label.className = `notice lines ${problems.length ? "bad" : "good"}`;
  label.textContent = [`Uploaded ${files.length - problems.length} of ${files.length}.`, ...problems.slice(0, 10)].join("\n");
  bar.remove();
  const entries = parse(await (await fetch(location.href)).text()).getElementById("entries");
  if (entries) replace(document.getElementById("entries"), entries);
  enhance();
}

uploader.hidden = false;
uploader.addEventListener("change", ({ target }) => {
  upload([...target.files]);
  target.value = "";
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  upload([...event.dataTransfer.files]);
});
addEventListener("beforeunload", (event) => isUploading && event.preventDefault());
