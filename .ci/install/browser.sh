#!/usr/bin/env bash
# Chromium, for the tests of the ward board.
set -euo pipefail
command -v chromium >/dev/null && exit
sudo=$([ "$(id -u)" = 0 ] || echo sudo)
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-liberation
