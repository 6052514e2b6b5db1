#!/usr/bin/env bash
# DCMTK, and NVIDIA's Triton server in an environment of its own: its Python backend needs numpy < 2.
set -euo pipefail

if ! command -v storescu >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes dcmtk
fi

triton="${XDG_CACHE_HOME:-$HOME/.cache}/ardswatch-tests/triton"
if [ ! -e "$triton/installed" ]; then
    uv venv --quiet --clear --python 3.11 "$triton"
    uv pip install --quiet --python "$triton" --no-config --no-deps nvidia-pytriton==0.7.0
    uv pip install --quiet --python "$triton" --no-config "numpy<2" onnxruntime
    server=$(echo "$triton"/lib/python3.11/site-packages/pytriton/tritonserver)
    cp "$server/python_backend_stubs/3.11/triton_python_backend_stub" "$server/backends/python/"
    touch "$triton/installed"
fi
