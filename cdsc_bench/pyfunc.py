"""The `loader_module` of a saved model, through which MLflow loads and serves it."""

from __future__ import annotations

import os

import pandas as pd

from cdsc_bench.models.loading import load_model
from cdsc_bench.models.saved_model import SavedModel, get_output_columns

ALLOW_CODE_VARIABLE = "CDSC_BENCH_ALLOW_CODE"


class _PyfuncModel:
    def __init__(self, model: SavedModel) -> None:
        self._model = model

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        texts = model_input[self._model.text_column]
        if any(map(pd.api.types.is_list_like, texts)):
            # MLflow turns the input {"text": [...]} into one row that holds the list.
            texts = texts.explode(ignore_index=True)
        rows = self._model.predict_rows(texts, all_probabilities=True)
        frame = pd.DataFrame(rows, texts.index, get_output_columns(self._model.classes))
        if frame.isna().any(axis=None):  # MLflow would serve NaN, which is not valid JSON.
            return frame.astype(object).where(frame.notna(), None)
        return frame

    def get_raw_model(self) -> SavedModel:
        return self._model


def _load_pyfunc(path: str) -> _PyfuncModel:
    # `allow_code` is not read from `model_config`, whose defaults come from the model's files.
    return _PyfuncModel(load_model(path, allow_code=os.environ.get(ALLOW_CODE_VARIABLE) == "1"))
