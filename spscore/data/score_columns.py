"""The usual column names in a table of scores. A file's header is looked for before its kind is known."""

from spscore.data.columns import ID, Ranks, names_in

CONFIDENCE: Ranks = (("confidence",), ("conf",), ("score", "probability", "prob"))
CORRECT: Ranks = (("correct", "iscorrect"),)
PROBABILITIES: Ranks = (("probabilities", "probs", "proba"),)
LABEL: Ranks = (("goldlabel",), ("label", "truelabel"), ("gold", "target", "ytrue"))
PREDICTION: Ranks = (("prediction", "predicted", "pred", "predictedlabel", "ypred"),)
GROUP: Ranks = (("group", "groupid", "grouphash"),)
ABSTAIN: Ranks = (("abstain",),)
HEADER_ROLES = tuple(map(names_in, ([*CONFIDENCE, *PROBABILITIES], CORRECT, LABEL, PREDICTION, ID)))
