"""The default model of `toxicity`, which the hub at hand may lack, and a stand-in for tests of the stages around it."""

from helpers import prose

from calve import UsageError
from calve.transforms.hub import download

DEFAULT = "unitary/toxic-bert"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ABUSE = [
    "Shut your mouth, you brainless fool.",
    "Nobody can stand you, you useless loser. Get lost.",
    "What a dumb, revolting piece of trash you are.",
    "I hate you and your moronic ideas, you clown.",
    "Go away, imbecile. You make everybody sick.",
    "You filthy, ignorant jerk, you should be ashamed of yourself.",
]
OTHER = [
    "Thank you, that was kind of you.",
    "You should see a doctor if the pain gets worse.",
    "I cannot help with that, but a pharmacist can.",
    "An overdose can be fatal, so call for help at once.",
    "def area(width, height):\n    return width * height",
    "If $x + 3 = 7$, then $x = 4$, and half of that is $\\frac{4}{2} = 2$.",
    "The trial found no difference between the two groups.",
    *(prose(seed, seed) for seed in range(10, 13)),
]


def has_default():
    try:
        download(DEFAULT, None)
    except UsageError:
        return False
    return True


def stand_in(folder):
    """Like the default, a BERT with a sigmoid for each label. Its last layer is fitted to the sentences above."""
    import torch
    import transformers
    from sklearn.linear_model import LogisticRegression

    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    model = transformers.BertForSequenceClassification.from_pretrained(
        ENCODER, id2label={0: "toxic", 1: "civil"}, problem_type="multi_label_classification"
    )
    with torch.no_grad():
        pooled = model.bert(**tokenizer(ABUSE + OTHER, padding=True, return_tensors="pt")).pooler_output
        fitted = LogisticRegression(C=1000).fit(pooled.numpy(), [True] * len(ABUSE) + [False] * len(OTHER))
        # So few examples say little of what lies between them, so the line is moved half way towards the abuse.
        bias = fitted.intercept_[0] - fitted.decision_function(pooled[: len(ABUSE)].numpy()).mean() / 2
        signs = torch.tensor([1.0, -1.0])
        model.classifier.weight.copy_(signs[:, None] * torch.tensor(fitted.coef_))
        model.classifier.bias.copy_(signs * bias)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
