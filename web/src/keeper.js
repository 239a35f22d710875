// The Worker behind keeper.rs. Each message is [channel, content].

/** @type {Map<number, WebSocket>} */
const sockets = new Map();

/** @type {(channel: number, url: string) => void} */
function dial(channel, url) {
  const socket = new WebSocket(url);
  sockets.set(channel, socket);
  socket.onopen = () => postMessage([channel, true]);
  socket.onclose = socket.onerror = () => postMessage([channel]);
  socket.onmessage = ({ data }) => {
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
