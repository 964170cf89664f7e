"""The titles, depths and training data of well-known pretrained models.

The training data is what each model's card on the Hugging Face hub states. A dataset is declared
unseen only if the card names every corpus and none is a web crawl, which may contain any review.
"""

from cdsc_bench import ModelCard

BUILT_IN_DATASETS = (
    "amazon4",
    "amazon5",
    "amazon5-shift",
    "amazon-dev",
    "amazon-dev-shift",
    "crisislex",
    "newsgroups",
    "pheme",
    "reviews6",
    "webis-cls",
)
BERT_CORPORA = "BookCorpus and English Wikipedia"
ROBERTA_CORPORA = "BookCorpus, English Wikipedia, and the web crawls CC-News, OpenWebText, Stories"
FLAN_CORPORA = "T5's pretraining, then a mixture of tasks that the card does not list in its text"

MODEL_CARDS = (
    ModelCard(
        model="google-bert/bert-base-cased",
        title="BERT-base",
        training_data=BERT_CORPORA,
        unseen_datasets=BUILT_IN_DATASETS,
    ),
    ModelCard(
        model="google-bert/bert-base-uncased",
        title="BERT-base uncased",
        training_data=BERT_CORPORA,
        unseen_datasets=BUILT_IN_DATASETS,
    ),
    ModelCard(model="google-bert/bert-large-cased-whole-word-masking", title="BERT-large"),
    ModelCard(model="xlnet/xlnet-large-cased", title="XLNet-large"),
    ModelCard(model="FacebookAI/roberta-base", title="RoBERTa-base", training_data=ROBERTA_CORPORA),
    ModelCard(
        model="FacebookAI/roberta-large", title="RoBERTa-large", training_data=ROBERTA_CORPORA
    ),
    ModelCard(
        model="sentence-transformers/all-MiniLM-L6-v2",
        title="MiniLM-L6",
        training_data="MiniLM's pretraining, then sentence pairs from Reddit, S2ORC and others",
    ),
    ModelCard(
        model="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        title="Multilingual MiniLM",
    ),
    ModelCard(model="Qwen/Qwen2.5-1.5B-Instruct", title="Qwen2.5-1.5B"),
    ModelCard(model="google/flan-t5-small", title="Flan-T5-small", training_data=FLAN_CORPORA),
    ModelCard(model="google/flan-t5-base", title="Flan-T5-base", training_data=FLAN_CORPORA),
    ModelCard(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        title="SmolLM2-135M",
        training_data="FineWeb-Edu, DCLM, The Stack and unreleased data, then instruction data",
    ),
)

LAYER_COUNTS = {
    "google-bert/bert-base-cased": 12,
    "google-bert/bert-base-uncased": 12,
    "google-bert/bert-large-cased-whole-word-masking": 24,
    "xlnet/xlnet-large-cased": 24,
    "FacebookAI/roberta-base": 12,
    "FacebookAI/roberta-large": 24,
}
"""Used in titles to count the fine-tuned layers without reading the model's config.json."""


def count_frozen_layers(fraction: float, layer_count: int) -> int:
    """Return how many of `layer_count` layers `fraction` freezes: at least one, and never all."""
    return min(max(round(fraction * layer_count), 1), layer_count - 1)


def describe_tuned_layers(model: str, frozen_fraction: float) -> str:
    """Return a phrase such as "top 6 layers", or "top 50%" if the depth of `model` is unknown."""
    if (layer_count := LAYER_COUNTS.get(model)) is None:
        return f"top {1 - frozen_fraction:.0%}"
    tuned_count = layer_count - count_frozen_layers(frozen_fraction, layer_count)
    return "top layer" if tuned_count == 1 else f"top {tuned_count} layers"
