"""Names the causes of the gap between a log and the simulator. See docs/diagnosis.md."""

from replay_compare.diagnosis._diagnose import diagnose
from replay_compare.diagnosis._finding import Finding
from replay_compare.diagnosis._print import print_diagnosis
from replay_compare.diagnosis._result import Diagnosis, JointGap, Term, Transfer

__all__ = ["Diagnosis", "Finding", "JointGap", "Term", "Transfer", "diagnose", "print_diagnosis"]
