"""The film networks on a Triton server, over gRPC."""

import time
from pathlib import Path
from typing import Final

import numpy as np
from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from ardswatch.models.film.networks import Network, RuntimeUnavailableError
from ardswatch.models.film.preparation import Floats
from ardswatch.processors.errors import InputError

_RETRY_PAUSES_S: Final = (0.1, 0.5)
_CHANNEL: Final = [
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),  # gRPC's own two minutes would keep films waiting after an outage
    ("grpc.enable_http_proxy", 0),  # films must not leave through whatever web proxy the host has
]
_EXPLANATIONS: Final = {
    "UNAVAILABLE": "it is not answering, or the model is not ready",
    "DEADLINE_EXCEEDED": "it did not answer in time",
    "NOT_FOUND": "it does not have the model",
}


class Triton:
    def __init__(self, address: str, *, deadline_s: float = 10, ca: Path | None = None) -> None:
        self._address = address.removeprefix("grpc://").rstrip("/")
        if not self._address.rpartition(":")[2].isdigit() or "/" in self._address:
            raise InputError(f"--triton takes HOST:PORT of Triton's gRPC endpoint, such as localhost:8001: {address!r}")
        self._deadline_s = deadline_s
        self._client = grpc.InferenceServerClient(
            self._address, ssl=ca is not None, root_certificates=ca and str(ca), channel_args=_CHANNEL
        )

    def run(self, network: Network, image: Floats) -> dict[str, Floats]:
        for pause_s in _RETRY_PAUSES_S:
            try:
                return self._run_once(network, image)
            except RuntimeUnavailableError:
                time.sleep(pause_s)
        return self._run_once(network, image)

    def _run_once(self, network: Network, image: Floats) -> dict[str, Floats]:
        request = grpc.InferInput("image", [1, *network.image], "FP32").set_data_from_numpy(image[None])
        try:
            reply = self._client.infer(network.name, [request], client_timeout=self._deadline_s)
        except InferenceServerException as error:
            why = _EXPLANATIONS.get(str(error.status()).removeprefix("StatusCode."), error.message())
            raise self._unavailable(network, why) from None
        outputs = {}
        for name, shape in network.outputs.items():
            output = reply.as_numpy(name)
            if output is None or output.shape != (1, *shape) or not np.isfinite(output).all():
                raise self._unavailable(network, f"its output {name!r} is not what this release expects")
            outputs[name] = output[0]
        return outputs

    def _unavailable(self, network: Network, why: str) -> RuntimeUnavailableError:
        return RuntimeUnavailableError(f"Triton at {self._address} cannot run {network.name!r}: {why}")
