"""The pairing of adaptation methods with their source-only baselines."""

from dataclasses import dataclass

import pytest

from cdsc_bench_plugins.methods.amn import AMN, MemoryNetwork
from cdsc_bench_plugins.methods.cmd import CMD
from cdsc_bench_plugins.methods.cnn_aux import CNN, CNNAux
from cdsc_bench_plugins.methods.coral import CORAL
from cdsc_bench_plugins.methods.dann import DANN, MLP, DAmSDA
from cdsc_bench_plugins.methods.hatn import HAN, HATN
from cdsc_bench_plugins.methods.kmm import KMM
from cdsc_bench_plugins.methods.length_weighted import LengthWeighted
from cdsc_bench_plugins.methods.logistic import Logistic
from cdsc_bench_plugins.methods.mla import MLA
from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation
from cdsc_bench_plugins.methods.scl import SCL


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (MLA(min_count=2, clusters=3), "no-adaptation:min_count=2"),
        (KMM(min_count=2, centres=3), "no-adaptation:min_count=2"),
        (LengthWeighted(min_count=2, exponent=1.0), "no-adaptation:min_count=2"),
        (CORAL(c=2.0, features=10), "logistic:c=2.0"),
        (CMD(epochs=7, moments=3), "mlp:epochs=7"),
        (SCL(c=2.0, pivots=10), "logistic:c=2.0"),
        (DANN(epochs=7, reversal=1.0), "mlp:epochs=7"),
        (DAmSDA(epochs=7, layers=2), "mlp:epochs=7"),
        (CNNAux(epochs=7, pivots=0.5), "cnn:epochs=7"),
        (AMN(epochs=7, reversal=1.0), "memory-network:epochs=7"),
        (
            HATN(votes=2, words=9, tuning=0.0, epochs=7, model="vectors.bin"),
            "han:model=vectors.bin,epochs=7,tuning=0.0,words=9",
        ),
    ],
)
def test_baseline_is_the_source_only_method_with_the_inherited_parameters(method, expected):
    assert method.baseline == expected


@pytest.mark.parametrize("method_class", [NoAdaptation, Logistic, MLP, CNN, MemoryNetwork, HAN])
def test_source_only_method_has_no_baseline(method_class):
    assert method_class().baseline is None


def test_subclass_can_override_the_baseline():
    @dataclass
    class AttributeOverride(MLA):
        baseline = "ila"

    @dataclass
    class PropertyOverride(MLA):
        @property
        def baseline(self):
            return f"{super().baseline}:binary=false"

    assert AttributeOverride().baseline == "ila"
    assert PropertyOverride().baseline == "no-adaptation:binary=false"
