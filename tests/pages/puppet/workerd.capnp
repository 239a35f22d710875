using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "puppet", worker = (
      compatibilityDate = "2026-06-01",
      modules = [
        (name = "worker.js", esModule = embed "worker.js"),
        (name = "puppet.js", esModule = embed "puppet.js"),
        (name = "workerd.js", esModule = embed "../../../www/pkg/workerd.js"),
        (name = "webccl.js", esModule = embed "../../../www/pkg/webccl.js"),
        (name = "webccl.wasm", wasm = embed "../../../www/pkg/webccl.wasm"),
      ],
      bindings = [(name = "WEBCCL_URL", fromEnvironment = "WEBCCL_URL")],
    )),
    # By default a worker reaches public addresses only.
    (name = "internet", network = (allow = ["local"])),
  ],
);
