"""Pin the names that users' programs rely on. Removing one needs a step in the changelog."""

import inspect
import re
from pkgutil import resolve_name

import click

import cdsc_bench
from cdsc_bench.cli import main

METHODS_PACKAGE = "cdsc_bench_plugins.methods"
NEURAL_PACKAGE = "cdsc_bench_plugins.neural"
MODULE_NAMES = {
    "cdsc_bench": "Entry InputError JobsFailed Leaderboard Memo Outcome Pace Study cache_contents "
    "clear_cache duration entry_name hookimpl replacing split_words",
    "cdsc_bench.numerics": "np scipy Array Sparse Deferred",
    f"{METHODS_PACKAGE}.masked_lm": "MaskedLM",
    f"{METHODS_PACKAGE}.ranges": "Positive ProperShare",
}
RUN_OPTIONS = "tasks seeds backend jobs timeout ray debug mlflow plugins workspace"
PROTOCOL_OPTIONS = "source_size source_draw target_size target_split"
# Parameters before `*` may be passed by position, so their order is pinned too.
SIGNATURES = {
    "cdsc_bench:run": f"suite methods * select in_domain dry_run {RUN_OPTIONS} {PROTOCOL_OPTIONS}",
    # `**options` takes the study's and the protocol's options, which OPTIONS pins by their flags.
    "cdsc_bench:study": f"name suite methods * figures options {RUN_OPTIONS}",
    "cdsc_bench:predict": "method source target * domains",
    "cdsc_bench:render": "report format",
    "cdsc_bench:leaderboard": "suite * plugins entries places",
    "cdsc_bench:compare": "* plugins places",
    "cdsc_bench:audit": "suite * plugins places",
    "cdsc_bench:submit": "* plugins",
    "cdsc_bench:verify": "* plugins",
    "cdsc_bench:check": "method * backend plugins",
    "cdsc_bench:scaffold": "name * kind package folder",
    "cdsc_bench:catalogue": "* plugins",
    "cdsc_bench:describe": "kind name * plugins",
    "cdsc_bench:fetch_dataset": "name",
    "cdsc_bench:import_dataset": "name path",
    "cdsc_bench:serve_ui": "* port browser",
    "cdsc_bench:Method.fit": "self source target context",
    "cdsc_bench:Method.predict_proba": "self documents",
    "cdsc_bench:Documents": "texts",
    "cdsc_bench:Documents.take": "self rows",
    "cdsc_bench:LabelledDocuments": "texts labels domains classes",
    "cdsc_bench:Context.log": "self name value step",
    "cdsc_bench:Pretrained": "model revision",
    "cdsc_bench:Vocabulary.fit": "documents * longest min_count limit",
    "cdsc_bench:Vocabulary.transform": "self documents * binary",
    "cdsc_bench:Row": "text label domain",
    "cdsc_bench:Download": "url sha256 path archive",
    "cdsc_bench:DataFile": "path * text_column label_column domain_column encoding sheet quotes",
    f"{METHODS_PACKAGE}.weighting:InstanceWeighting.weights": "self source target context",
    f"{METHODS_PACKAGE}.transformer:Transformer.network": "self encoder classes",
    f"{METHODS_PACKAGE}.transformer:Transformer.fine_tune": "self source context "
    "* weights target extra_loss batch_loss",
    f"{NEURAL_PACKAGE}.training:Schedule": "* steps batch_size learning_rate",
    f"{NEURAL_PACKAGE}.training:train": "classifier source schedule context",
    f"{NEURAL_PACKAGE}.features:EncoderOutputs": "pretrained backend * layer pooling",
    f"{NEURAL_PACKAGE}.features:EncoderOutputs.transform": "self documents",
}
CLASS_MEMBERS = {
    "cdsc_bench:Method": "name citation uses_target uses_seed uses_backend cores memory_gb "
    "baseline pretrained",
    "cdsc_bench:Documents": "texts __len__",
    "cdsc_bench:LabelledDocuments": "texts labels domains classes",
    "cdsc_bench:Context": "seed backend checkpoints",
    "cdsc_bench:Vocabulary": "terms",
    "cdsc_bench:Dataset": "name layout downloads size digest citation synthetic read",
    "cdsc_bench:Backend": "name detect device_name priority devices precision resources",
    "cdsc_bench:Outcome": "leaderboard entries failures sources",
    "cdsc_bench:Entry": "cells",
    "cdsc_bench:Study": "records",
    "cdsc_bench.contracts.hooks": "register_methods register_datasets register_suites "
    "register_backends register_entries",
    f"{METHODS_PACKAGE}.pipeline:PipelineMethod": "pipeline",
    f"{METHODS_PACKAGE}.transformer:EncoderMethod": "model revision pretrained",
    f"{METHODS_PACKAGE}.transformer:Transformer": "word_head",
    f"{NEURAL_PACKAGE}.batches:Batch": "ids words lengths",
    f"{NEURAL_PACKAGE}.transformer.encoder:Encoder": "summary mean states word_logits",
}
COMMANDS = (
    "run, leaderboard, compare, predict, list, new, check, submit, verify, ui, cache, cache clear, "
    "data fetch, data import, data audit, study few-shot, study steps, study sensitivity, "
    "study runtime, study transferability, study divergence"
)
OPTIONS = (
    "--suite --data --plugin --workspace --format --output --source-size --source-draw "
    "--target-size --target-split --text-column --label-column --domain-column --encoding --sheet "
    "--quotes --no-quotes --method --select --in-domain --task --seeds --backend --jobs --timeout "
    "--ray --debug --mlflow --no-mlflow --dry-run --entry --uses-target --pretrained --from --per "
    "--against --examples --source --target --domain --seed --target-text-column "
    "--target-encoding --target-sheet --kind --package --to --rerun --tolerance --port --browser "
    "--no-browser --sizes --steps --reference --figure --version"
)
COMPONENTS = {
    "suites": "amazon20 amazon12 amazon-multi12 newsgroups6 amazon20-shift dev12 dev-multi12 "
    "dev12-shift demo",
    "datasets": "amazon5 amazon4 amazon-dev newsgroups demo amazon5-shift amazon-dev-shift",
    "backends": "cpu gpu tpu",
}
NAIVE_BAYES_PARAMETERS = "min_count binary smoothing"
SELECTOR_PARAMETERS = f"{NAIVE_BAYES_PARAMETERS} keep_class_mass features"
TRAINING_PARAMETERS = "learning_rate batch_size dropout validation epochs patience"
WORD_MODEL_PARAMETERS = f"{TRAINING_PARAMETERS} model revision scale tuning words"
FINE_TUNING_PARAMETERS = (
    "model revision max_length steps epochs batch_size learning_rate frozen tail"
)
METHOD_PARAMETERS = {
    "no-adaptation": NAIVE_BAYES_PARAMETERS,
    "kliep": f"{SELECTOR_PARAMETERS} centres width effective",
    "ila": f"{SELECTOR_PARAMETERS} mix effective rate max_steps",
    "mla": f"{SELECTOR_PARAMETERS} mix effective rate max_steps clusters equation eta",
    "puiw": f"{SELECTOR_PARAMETERS} spies noise rounds alpha",
    "puis": f"{SELECTOR_PARAMETERS} spies noise rounds at_least",
    "self-training": "ratio rounds longest penalty",
    "logistic": "min_count c",
    "scl": "min_count c pivots documents features ridge dimensions scale",
    "sfa": "min_count c pivots documents dimensions gamma",
    "mlp": f"{TRAINING_PARAMETERS} features hidden",
    "dann": f"{TRAINING_PARAMETERS} features hidden reversal",
    "damsda": f"{TRAINING_PARAMETERS} features hidden reversal layers noise",
    "cnn": f"{WORD_MODEL_PARAMETERS} filters",
    "cnn-aux": f"{WORD_MODEL_PARAMETERS} filters documents pivots",
    "memory-network": f"{WORD_MODEL_PARAMETERS} hops",
    "amn": f"{WORD_MODEL_PARAMETERS} hops reversal",
    "han": f"{WORD_MODEL_PARAMETERS} sentences hidden",
    "hatn": f"{WORD_MODEL_PARAMETERS} sentences hidden reversal votes",
    "transformer": FINE_TUNING_PARAMETERS,
    "bert": FINE_TUNING_PARAMETERS,
    "xlnet": FINE_TUNING_PARAMETERS,
    "masked-lm": f"{FINE_TUNING_PARAMETERS} masked weight",
    "prompt": f"{FINE_TUNING_PARAMETERS} template words unsure",
    "frozen-encoder": "model revision max_length layer pooling c",
}


def get_parameter_names(function):
    """Return the names that `function` accepts, with `**options: Unpack[...]` expanded."""
    names = []
    for parameter in inspect.signature(function).parameters.values():
        if unpack_match := re.search(r"Unpack\[(?:[\w.]*\.)?(\w+)\]", str(parameter.annotation)):
            names += getattr(inspect.getmodule(function), unpack_match[1]).__annotations__
        else:
            names.append(parameter.name)
    return names


def get_member_names(definition):
    """Return the attributes of a class or a module, including those that are only annotated."""
    bases = getattr(definition, "__mro__", ())
    annotations = [inspect.get_annotations(base) for base in bases]
    return set(dir(definition)).union(*annotations)


def walk_commands(command, path=()):
    yield " ".join(path), command
    if isinstance(command, click.Group):
        for name, subcommand in command.commands.items():
            yield from walk_commands(subcommand, (*path, name))


def find_missing_names():
    """Yield a description of each pinned name that the code lacks."""
    for module, names in MODULE_NAMES.items():
        yield from (name for name in names.split() if not hasattr(resolve_name(module), name))

    for path, signature in SIGNATURES.items():
        positional, _, keywords = (part.split() for part in signature.partition("*"))
        actual = get_parameter_names(resolve_name(path))
        if actual[: len(positional)] != positional or not set(keywords) <= set(actual):
            yield f"{path}({signature}), which has {actual}"

    for path, members in CLASS_MEMBERS.items():
        missing_members = set(members.split()) - get_member_names(resolve_name(path))
        yield from (f"{path}.{member}" for member in missing_members)

    commands = dict(walk_commands(main))
    yield from set(COMMANDS.split(", ")) - commands.keys()
    parameters = [parameter for command in commands.values() for parameter in command.params]
    options = [parameter.opts + parameter.secondary_opts for parameter in parameters]
    yield from set(OPTIONS.split()).difference(*options)

    summaries = cdsc_bench.catalogue().summaries
    for kind, names in COMPONENTS.items():
        yield from (f"{name} in {kind}" for name in names.split() if name not in summaries[kind])
    for method, names in METHOD_PARAMETERS.items():
        actual = {parameter.name for parameter in cdsc_bench.describe("methods", method).parameters}
        yield from (f"{method}:{name}" for name in set(names.split()) - actual)


def test_public_api_is_intact():
    assert list(find_missing_names()) == []
