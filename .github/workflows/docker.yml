name: docker

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      COMPOSE_FILE: docker/compose.yaml
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Own the checkout inside the container too
        run: echo "SERVOTWIN_UID=$(id -u)" >> "$GITHUB_ENV"
      - name: Build the image
        run: docker compose build sim test
      - name: Run the whole suite on ROS 2 Jazzy
        run: docker compose run --rm -T test
      - name: Run the simulator as a user does
        run: docker compose run --rm -T sim
