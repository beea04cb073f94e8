name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: scripts/test ${{ matrix.switch }}
    runs-on: ubuntu-24.04
    # A current NATS is taken from the system's own Debian mirror, which Ubuntu has not.
    container:
      image: debian:12
      options: --init # reaps the servers that tests orphan
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        switch: ["", --current-nats, --floors]
    steps:
      - name: Install git, without which the checkout has no history
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git
          git config --system --add safe.directory '*'
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # tests/release reads the commit of the last release
          persist-credentials: false
      - run: scripts/test ${{ matrix.switch }}
