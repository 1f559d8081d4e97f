// Drop zones. Files go straight to a route that streams them to disk.

(() => {
  const zoneOf = (event) => event.target.closest?.(".drop-zone");
  const takesSeveral = (zone) => zone.dataset.upload === "cohort";

  function upload(zone, [...files]) {
    const bar = zone.querySelector("progress");
    const alert = zone.querySelector("[role=alert]");
    if (!files.length || !bar.hidden) return;
    const refuse = (message) => {
      bar.hidden = true;
      alert.textContent = message;
    };
    if (files.length > 1 && !takesSeveral(zone)) return refuse("Give one file at a time.");
    const empty = files.find((file) => !file.size);
    if (empty) return refuse(`${empty.name} is empty, or is a folder.`);
    const body = new Blob(files); // end to end, and still on disk
    if (body.size > Number(zone.dataset.limit)) return refuse(zone.dataset.refusal);

    // Unlike fetch, XMLHttpRequest reports the progress of an upload.
    const request = new XMLHttpRequest();
    request.open("PUT", dps.href(`upload/${zone.dataset.upload}`));
    request.responseType = "json";
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.setRequestHeader("X-File-Name", encodeURIComponent(files[0].name));
    if (files.length > 1) {
      const list = JSON.stringify(files.map((file) => [file.name, file.size]));
      request.setRequestHeader("X-Files", encodeURIComponent(list));
    }
    request.setRequestHeader("X-CSRFToken", dps.csrfToken());
    request.upload.onprogress = (event) => (bar.value = event.loaded / (event.total || 1));
    request.onerror = () => refuse("The upload was interrupted. Try again.");
    request.onload = () => {
      if (request.status !== 201) {
        return refuse(request.response?.error ?? `The server refused the file (${request.status}).`);
      }
      bar.hidden = true;
      const { id, next } = request.response;
      const href = zone.dataset.then ? dps.href(zone.dataset.then + id) : next;
      if (zone.isConnected) dash_clientside.set_props("location", { href });
    };
    alert.textContent = "";
    bar.value = 0;
    bar.hidden = false;
    request.send(body);
  }

  document.addEventListener("click", (event) => {
    const zone = zoneOf(event);
    if (!zone) return;
    const chooser = Object.assign(document.createElement("input"), { type: "file" });
    chooser.multiple = takesSeveral(zone);
    chooser.onchange = () => upload(zone, chooser.files);
    chooser.click();
  });

  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      const zone = zoneOf(event);
      if (!zone) return;
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop") upload(zone, event.dataTransfer.files);
    });
  }
})();
