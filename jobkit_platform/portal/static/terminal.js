// Joins xterm.js to the shell's keeper. jobkit/model/frames.py defines the messages.
"use strict";

const holder = document.getElementById("terminal");
const connection = document.getElementById("connection");
const terminal = new Terminal({ fontFamily: "ui-monospace, monospace", fontSize: 14, scrollback: 10000, theme: { background: "#10141c" } });
const fit = new FitAddon.FitAddon();
const encoder = new TextEncoder();
// These say which shell has been shown, and how much of its output.
const shown = { session: "", offset: 0 };
let socket = null;
let hasEnded = false;

function send(kind, payload = new Uint8Array()) {
  const frame = new Uint8Array(5 + payload.length);
  frame[0] = kind.charCodeAt(0);
  new DataView(frame.buffer).setUint32(1, payload.length);
  frame.set(payload, 5);
  if (socket?.readyState === WebSocket.OPEN) socket.send(frame);
}

const sendJson = (kind, value) => send(kind, encoder.encode(JSON.stringify(value)));

function receive(kind, payload) {
  if (kind === "H") {
    ({ session: shown.session, offset: shown.offset } = JSON.parse(new TextDecoder().decode(payload)));
    connection.textContent = "Connected";
  } else if (kind === "D") {
    shown.offset += payload.length;
    terminal.write(payload);
  } else if (kind === "X") {
    hasEnded = true;
    send("X");
    connection.textContent = "The shell has ended, and its hardware is free.";
  }
}

function connect(failures = 0) {
  let held = new Uint8Array();
  socket = new WebSocket(`wss://${location.host}${holder.dataset.socket}`);
  socket.binaryType = "arraybuffer";
  socket.onopen = () => {
    const size = { columns: terminal.cols, rows: terminal.rows };
    sendJson("H", { ...shown, ...size, client: crypto.randomUUID(), typed: 0, term: "xterm-256color" });
  };
  socket.onmessage = ({ data }) => {
    failures = 0;
    const joined = new Uint8Array(held.length + data.byteLength);
    joined.set(held);
    joined.set(new Uint8Array(data), held.length);
    for (held = joined; held.length >= 5; ) {
      const end = 5 + new DataView(held.buffer, held.byteOffset).getUint32(1);
      if (held.length < end) break;
      receive(String.fromCharCode(held[0]), held.slice(5, end));
      held = held.subarray(end);
    }
  };
  socket.onclose = () => {
    if (hasEnded) return;
    connection.textContent = failures < 5 ? "Connecting again…" : "There is no connection. The job may have stopped.";
    setTimeout(connect, Math.min(1000 * 2 ** failures, 15000), failures + 1);
  };
}

terminal.loadAddon(fit);
terminal.open(holder);
terminal.onData((text) => send("D", encoder.encode(text)));
terminal.onResize(({ cols, rows }) => sendJson("R", [cols, rows]));
terminal.attachCustomKeyEventHandler((event) => {
  if (event.key !== "F6") return true;
  event.preventDefault();
  document.getElementById("leave").focus();
  return false;
});
fit.fit();
addEventListener("resize", () => fit.fit());
setInterval(() => send("P"), 10000);
terminal.focus();
connect();
