#!/usr/bin/env bash
# The HAPI test client is compiled when the tests run. They fetch its jars from Maven Central themselves.
set -euo pipefail
if ! command -v javac >/dev/null; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y default-jdk-headless >/dev/null
fi
