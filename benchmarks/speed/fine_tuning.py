"""Training and inference speed against the Hugging Face Trainer, which needs `accelerate`.

Each side gets the same architecture with random weights, the same token sequences, dropout 0.1 and
batches of 32; the tuned Trainer also gets the backend's precision, batches grouped by length and,
on CUDA, `torch.compile`. Nothing is downloaded: the sequences are random tokens, as many as 1.3 for
each word of reviews in `amazon5`, truncated to 256, or of a similar distribution if the corpus is
absent. Start-up time, which includes compilation, is excluded.
"""

import argparse
import os
import tempfile
import time

import numpy as np
import tokenizers
import torch
import transformers

from cdsc_bench import Context, LabelledDocuments, fetch_dataset
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.system.paths import get_data_directory
from cdsc_bench_plugins.neural.training import Schedule, train
from cdsc_bench_plugins.neural.transformer import compiled_layers
from cdsc_bench_plugins.neural.transformer.classifier import MLPClassifier
from cdsc_bench_plugins.neural.transformer.encoder import Encoder

BATCH_SIZE = 32
MAX_LENGTH = 256
VOCABULARY_SIZE = 28_996
EPOCH_SIZE = 6000
BERT_LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}
XLNET_BASE = {"d_model": 768, "n_layer": 12, "n_head": 12, "d_inner": 3072}
TRAINERS = ["tuned", "defaults"]
MODELS = {
    "tiny": ("bert", {"hidden_size": 24, "num_hidden_layers": 2, "intermediate_size": 48}),
    "bert-base": ("bert", {}),
    "bert-large": ("bert", {**BERT_LARGE, "intermediate_size": 4096}),
    "xlnet-base": ("xlnet", {"use_mems_eval": False, **XLNET_BASE}),
    "xlnet-large": ("xlnet", {"use_mems_eval": False}),
}


def make_texts(rng):
    if (get_data_directory() / "corpora" / "amazon5").exists():
        reviews = fetch_dataset("amazon5").text_index.texts[:EPOCH_SIZE]
        lengths = np.array([1.3 * len(review.split()) for review in reviews])
    else:
        lengths = rng.lognormal(4.85, 0.85, EPOCH_SIZE)
    lengths = lengths.clip(1, MAX_LENGTH - 2).astype(int)
    return [" ".join(map(str, rng.integers(3, VOCABULARY_SIZE, length))) for length in lengths]


def make_tokenizer(model_type):
    words = ["<pad>", "<cls>", "<sep>", *map(str, range(3, VOCABULARY_SIZE))]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: index for index, word in enumerate(words)})
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "$A <sep> <cls>" if model_type == "xlnet" else "<cls> $A <sep>",
        special_tokens=[("<cls>", 1), ("<sep>", 2)],
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        padding_side="left" if model_type == "xlnet" else "right",
        pad_token="<pad>",
        cls_token="<cls>",
    )


def read_clock():
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def measure_seconds(function, *arguments):
    start_time = read_clock()
    function(*arguments)
    return read_clock() - start_time


def select_warm_up_texts(texts, backend):
    """An accelerator compiles once per input shape, so its warm-up covers every shape."""
    return [""] * BATCH_SIZE if backend.name == "cpu" else texts


def time_cdsc_bench(config, tokenizer, backend, texts, step_count):
    """Return the seconds of a training epoch and of scoring, which both include tokenization."""
    model = transformers.AutoModel.from_config(config)
    model.pooler = None
    classifier = MLPClassifier(Encoder(model, tokenizer, backend, MAX_LENGTH), 2)
    compiled_layers.MIN_TRAINING_STEPS = 0  # Take the path of the paper's 3,000 steps.

    def fit_texts(subset, steps):
        labels = np.arange(len(subset)) % 2
        source = LabelledDocuments(subset, labels, labels, ("a", "b"))
        train(classifier, source, Schedule(steps, BATCH_SIZE, 2e-5), Context(0, backend))

    warm_up_texts = select_warm_up_texts(texts, backend)
    start_up_seconds = measure_seconds(fit_texts, warm_up_texts, 1)
    start_up_seconds += measure_seconds(classifier.predict_proba, warm_up_texts)
    fit_seconds = measure_seconds(fit_texts, texts, step_count)
    print(f"{step_count:,} steps took {fit_seconds:.1f} s, after {start_up_seconds:.1f} s start-up")
    epoch_seconds = fit_seconds * len(texts) / (step_count * BATCH_SIZE)
    return epoch_seconds, measure_seconds(classifier.predict_proba, texts)


def time_trainer(config, tokenizer, backend, texts, tuned):
    """Time the Trainer. If `tuned`, `texts` is grouped by length, as over a whole epoch."""
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    warm_up_rows, rows = (
        [{**tokenizer(text), "label": row % 2} for row, text in enumerate(subset)]
        for subset in (select_warm_up_texts(texts, backend), texts)
    )
    tuning = {
        "bf16": backend.precision == "bfloat16",
        "torch_compile": backend.device.type == "cuda",
        "logging_nan_inf_filter": False,  # It waits for the device at every step.
    }
    os.environ["ACCELERATE_DYNAMO_USE_DYNAMIC"] = "true"  # Compile once for all lengths.
    arguments = transformers.TrainingArguments(
        tempfile.gettempdir(),
        per_device_train_batch_size=BATCH_SIZE,
        per_device_eval_batch_size=BATCH_SIZE,
        num_train_epochs=1,
        learning_rate=2e-5,
        train_sampling_strategy="sequential",
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=backend.name == "cpu",
        **(tuning if tuned else {}),
    )
    timestamps = []

    class Timer(transformers.TrainerCallback):
        def on_step_end(self, arguments, state, control, **_):
            if state.global_step in (len(warm_up_rows) // BATCH_SIZE, state.max_steps):
                timestamps.append(read_clock())

    trainer = transformers.Trainer(
        model,
        arguments,
        train_dataset=warm_up_rows + rows,
        processing_class=tokenizer,
        callbacks=[Timer],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    trainer.predict(warm_up_rows)
    return timestamps[1] - timestamps[0], measure_seconds(trainer.predict, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="bert-base")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--batches", type=int, default=4)
    parser.add_argument("--steps", type=int, help="of cdsc-bench's fit (default: --batches)")
    parser.add_argument("--trainers", nargs="*", choices=TRAINERS, default=TRAINERS)
    options = parser.parse_args()
    model_type, settings = MODELS[options.model]
    backend = Registry().backends[options.backend].detect()
    tokenizer, rng = make_tokenizer(model_type), np.random.default_rng(0)

    def make_config():
        return transformers.AutoConfig.for_model(model_type, vocab_size=VOCABULARY_SIZE, **settings)

    # Whole batches, evenly spaced through an epoch that is sorted by length.
    epoch = sorted(make_texts(rng), key=lambda text: -text.count(" "))
    starts = (np.arange(options.batches) + 0.5) * (EPOCH_SIZE - BATCH_SIZE) / options.batches
    grouped_texts = [
        text for start in starts.astype(int) for text in epoch[start : start + BATCH_SIZE]
    ]
    shuffled_texts = [grouped_texts[row] for row in rng.permutation(len(grouped_texts))]
    mean_length = np.mean([text.count(" ") + 3 for text in grouped_texts])
    print(
        f"{options.model}, {backend.device_name()}, {backend.precision}, {mean_length:.0f} tokens"
    )

    step_count = options.steps or options.batches
    times = {
        "cdsc-bench": time_cdsc_bench(make_config(), tokenizer, backend, shuffled_texts, step_count)
    }
    for name in options.trainers:
        is_tuned = name == "tuned"
        times[f"Trainer, {name}"] = time_trainer(
            make_config(),
            tokenizer,
            backend,
            grouped_texts if is_tuned else shuffled_texts,
            is_tuned,
        )
    config = make_config()
    parameter_count = 12 * config.num_hidden_layers * config.hidden_size**2
    flops = backend.measure_flops()
    limit = 2 * parameter_count * mean_length * len(grouped_texts) / flops
    times[f"Limit at {flops / 1e9:,.0f} GFLOP/s"] = (3 * limit, limit)

    for name, durations in times.items():
        cells = (
            f"{phase} {len(grouped_texts) / seconds:7.2f} reviews/s "
            f"(cdsc-bench is {seconds / reference_seconds:.2f}x)"
            for phase, seconds, reference_seconds in zip(
                ("train", "score"), durations, times["cdsc-bench"], strict=True
            )
        )
        print(f"{name:26}", *cells, sep="   ")
    print(f"3,000 steps would take {3000 * times['cdsc-bench'][0] / options.batches:,.0f} s")


if __name__ == "__main__":
    main()
