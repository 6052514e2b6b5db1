#!/usr/bin/env bash
# Prometheus with promtool, and Docker Compose, which checks files without a Docker engine.
set -euo pipefail

if ! command -v promtool >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends prometheus >/dev/null
fi

if ! command -v docker-compose >/dev/null; then
    prefix="${XDG_CACHE_HOME:-$HOME/.cache}/ardswatch-tests/compose"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge docker-compose
    ln -sf "$(find "$prefix" -name docker-compose -type f -perm -u+x | head -1)" /usr/local/bin/docker-compose
fi
