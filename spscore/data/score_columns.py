"""The usual column names in a table of scores. A file's header is looked for before its kind is known."""

from spscore.data.columns import ID, Ranks, names_in

CONFIDENCE: Ranks = (("confidence",), ("conf",), ("score", "probability", "prob"))
CORRECT: Ranks = (("correct", "iscorrect"),)
PROBABILITIES: Ranks = (("probabilities", "probs", "proba"),)
LOGITS: Ranks = (("logits",),)
SCORES = "scores"
"""The column of an array that has no name."""
RARER_PROBABILITIES: Ranks = (("predprobs", "predictproba", "probas", "yproba", "yprobs", "yprob"), (SCORES, "yscore"))
CLASS_NAMES = ("classes", "classnames", "labelnames", "targetnames")
"""What a .npz file calls the array of its classes' names."""
LABEL: Ranks = (("goldlabel",), ("label", "truelabel"), ("gold", "target", "ytrue"))
RARER_LABEL: Ranks = (
    ("groundtruth", "groundtruthlabel", "truth", "trueclass", "goldanswer", "goldlabels", "truelabels", "ytest"),
    ("labeltrue", "labelgold", "goldclass", "correctlabel", "correctanswer", "humanlabel", "targetlabel"),
    ("actual", "actuallabel", "actualclass", "expected", "expectedlabel", "reference", "true"),
    ("labels", "labelid", "labelids"),
)
PREDICTION: Ranks = (("prediction", "predicted", "pred", "predictedlabel", "ypred"),)
RARER_PREDICTION: Ranks = (
    ("predlabel", "labelpred", "predictionlabel", "predclass", "predictedclass", "predanswer", "predictedanswer"),
    ("predictions", "preds", "predlabels", "predictedlabels", "predict", "yhat", "ypredicted", "predictiontext"),
)
LOGPROBS: Ranks = (
    ("tokenlogprobs",),
    ("logprobs", "logprobabilities", "outputlogprobs"),
    ("logprob", "cumulativelogprob"),
)
GENERATED: Ranks = (
    ("outputtext",),
    ("modelanswer", "modeloutput", "generatedtext", "generatedanswer", "generation", "responsetext"),
    ("completion", "output", "response"),
)
ANSWERS: Ranks = (("goldanswers", "goldenanswers", "correctanswers", "acceptedanswers"), ("answers", "references"))
ANSWER: Ranks = (
    ("goldanswer", "correctanswer", "expectedanswer", "referenceanswer", "answerkey", "ideal"),
    ("answer", "answertext"),
)
ALIASES: Ranks = (("aliases", "answeraliases"),)
CUSTOM_ID: Ranks = (("customid",),)
GROUP: Ranks = (("group", "groupid", "grouphash"),)
ABSTAIN: Ranks = (("abstain",),)
_SCORES = (*CONFIDENCE, *PROBABILITIES, *LOGITS, *LOGPROBS)
HEADER_ROLES = tuple(map(names_in, (_SCORES, CORRECT, [*LABEL, *ANSWERS], [*PREDICTION, *RARER_PREDICTION], ID)))
