"""The feature sets that a bundle may name. A set's meaning never changes: a changed one gets a new name."""

from ardswatch.processors.features.eards import EARDS
from ardswatch.processors.features.inhalation import INHALATION
from ardswatch.processors.features.trends import TRENDS

FEATURE_SETS = {features.name: features for features in (TRENDS, EARDS, INHALATION)}
