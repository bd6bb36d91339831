"""Detectors from River, scikit-learn and PyOD, named by the option `class`."""

from offnominal_detectors.adapters.estimators import Estimators
from offnominal_detectors.adapters.online import RiverDetectors
from offnominal_detectors.adapters.refitting import Adapter

RIVER_DETECTOR = Adapter(RiverDetectors())
ESTIMATOR_DETECTOR = Adapter(Estimators())
