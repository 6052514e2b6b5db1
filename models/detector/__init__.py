"""Detectors of ARDS that a site trains on its own adjudicated labels. None is shipped.

A detection's probability is NaN until the detector has had enough of the stay to judge it.
"""

from ardswatch.models.detector.bundle import load_detector

__all__ = ["load_detector"]
