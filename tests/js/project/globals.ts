// Notes, before anything else is loaded, the globals that a library might be tempted to replace.

const watched = [globalThis, GPU.prototype, GPUAdapter.prototype, GPUDevice.prototype, GPUBuffer.prototype];
const functions = () =>
  [...watched, GPUQueue.prototype, WebSocket.prototype]
    .flatMap((object) => Object.entries(Object.getOwnPropertyDescriptors(object)))
    .filter(([, { value }]) => typeof value === "function");
const before = new Set(functions().map(([, { value }]) => value));

export const patched = () => functions().flatMap(([name, { value }]) => (before.has(value) ? [] : [name]));
