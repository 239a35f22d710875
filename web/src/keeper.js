// The Worker behind keeper.rs. Each message is [channel, content].

/** The hub pings at least once a second. */
const QUIET = 1100;

/** @type {Map<number, WebSocket>} */
const sockets = new Map();

/** @type {(channel: number, urls: string[]) => void} */
function dial(channel, [url, heartbeat]) {
  const socket = new WebSocket(url);
  sockets.set(channel, socket);
  let heard = Infinity;
  // Firefox stops this socket while the page is blocked, but lets requests out.
  const timer = setInterval(() => {
    if (!sockets.has(channel) || socket.readyState > WebSocket.OPEN) clearInterval(timer);
    else if (performance.now() - heard > QUIET) fetch(heartbeat, { mode: "no-cors" }).catch(() => {});
  }, 400);
  socket.onopen = () => postMessage([channel, true]);
  socket.onclose = socket.onerror = () => postMessage([channel]);
  socket.onmessage = ({ data }) => {
    heard = performance.now();
    if (String(data).startsWith('{"Ping"')) socket.send('"Pong"');
    postMessage([channel, String(data)]);
  };
}

self.onmessage = ({ data: [channel, content] }) => {
  const socket = sockets.get(channel);
  try {
    // The delay lets a socket's last words leave.
    if (channel === 0) setTimeout(() => close(), 200);
    else if (typeof content === "number") setTimeout(() => postMessage([channel, true]), content);
    else if (content === undefined) sockets.delete(channel) && socket?.close();
    else if (socket) socket.send(content);
    else dial(channel, content);
  } catch {
    postMessage([channel]);
  }
};

postMessage([0, true]);
