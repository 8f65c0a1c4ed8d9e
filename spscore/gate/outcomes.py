from spscore.gate.verdict import FAILED as FAILED  # FORWARD
from spscore.gate.verdict import INCONCLUSIVE as INCONCLUSIVE  # FORWARD
from spscore.gate.verdict import PASSED as PASSED  # FORWARD
from spscore.gate.verdict import WARNING as WARNING  # FORWARD
