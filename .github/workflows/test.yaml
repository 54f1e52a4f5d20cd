name: test
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # An empty tier is the default run. The slower ones run only weekly, or on request.
        tier: ${{ fromJSON(contains(fromJSON('["schedule", "workflow_dispatch"]'), github.event_name) && '["", "install", "batch"]' || '[""]') }}
    env:
      RAYFLEET_CACHE: /tmp/rayfleet
      TIER: ${{ matrix.tier }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: actions/cache@v4
        with:
          path: |
            /tmp/rayfleet/tools
            /tmp/rayfleet/images
            /tmp/rayfleet/target
          key: ${{ matrix.tier }}-${{ hashFiles('Cargo.lock', 'hack/**') }}
      # The real node needs root.
      - run: |
          sudo modprobe br_netfilter
          sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" hack/test ${TIER:+"$TIER"}
      - if: always()
        run: sudo chown --recursive "$USER" /tmp/rayfleet
