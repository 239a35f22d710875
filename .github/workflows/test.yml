# The tests, on each system's headless GPU: lavapipe, Metal and WARP. For a crate of your own that uses
# `webccl::testing`, copy this file and make the last step `cargo test`.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  gpu:
    name: ${{ matrix.adapter }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { adapter: lavapipe, system: ubuntu-latest, backend: vulkan }
          - { adapter: Metal, system: macos-latest, backend: metal }
          - { adapter: WARP, system: windows-latest, backend: dx12 }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    env:
      # GitHub sets CI, so a test that finds no adapter fails, and is not skipped.
      WGPU_BACKEND: ${{ matrix.backend }}
    steps:
      - uses: actions/checkout@v4
      - if: matrix.adapter == 'lavapipe'
        run: sudo apt-get update && sudo apt-get install -y mesa-vulkan-drivers libvulkan1
      - run: cargo run --locked --bin webccl -- info --check
      # All that needs no browser, root, CUDA compiler or GNU tools.
      - run: >
          cargo test --locked --workspace --exclude webccl-python --exclude webccl-manual --
          --skip browser:: --skip tab_faults:: --skip a_tab --skip a_page_that_other_machines
          --skip networks:: --skip shared_memory_is_private --skip cuda:: --skip bundle::
