"""Save a model in the sentence-transformers format."""

import json
import shutil


def save_sentence_model(source, directory, pooling, last_module="Normalize", max_length=16):
    """Copy the encoder at `source`, add the configuration files, and return the directory."""
    shutil.copytree(source, directory)
    modules = [
        {"path": f"{index}_{name}" if index else "", "type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(filter(None, ["Transformer", "Pooling", last_module]))
    ]
    (directory / "1_Pooling").mkdir()
    (directory / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    (directory / "modules.json").write_text(json.dumps(modules))
    (directory / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": max_length}))
    return str(directory)
