name: Conformance with the newest CLIs

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install the programs that the scenarios drive
        run: sudo apt-get update -qq && sudo apt-get install -y -qq iproute2 tmux
      - name: Let a user make the namespaces in which the CLIs run
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make conformance CLI=latest CODEX=latest
      - name: The slow scenarios
        if: ${{ !cancelled() }}
        run: make conformance CLI=latest CODEX=latest ARGS="-m slow"
