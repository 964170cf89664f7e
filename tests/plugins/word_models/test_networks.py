"""Encoders, losses and mSDA, compared with direct implementations of their formulas."""

import numpy as np
import pytest
import torch
from torch.nn.functional import conv1d

from cdsc_bench import InputError
from cdsc_bench_plugins.neural.word_models import encoders, msda
from cdsc_bench_plugins.neural.word_models.embedding_layer import TunableEmbedding
from cdsc_bench_plugins.neural.word_models.losses import DomainLoss, PivotLoss
from cdsc_bench_plugins.neural.word_models.ragged_batches import TokenizedTexts

DOCUMENTS = ["Good good book. Not dull! A good end", "", "Dull", "A book, a dull book. The end."]
EMBEDDING_SIZE = 6
DEVICE = torch.device("cpu")


def embed_words(words):
    rows = [
        np.random.default_rng(list(word.encode())).normal(size=EMBEDDING_SIZE) for word in words
    ]
    return np.array(rows, np.float32)


def get_sentences(texts, row):
    offsets = texts.sentence_offsets[
        texts.document_offsets[row] : texts.document_offsets[row + 1] + 1
    ]
    return np.split(texts.word_ids, offsets)[1:-1]


def randomize_parameters(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module


def assert_matches_formula(formula, encoder, max_sentences=None):
    """Assert that `encoder` has the outputs and gradients of `formula` on each document."""
    texts = TokenizedTexts.from_texts(DOCUMENTS, embed_words, 9, max_sentences)
    rows = np.array([3, 1, 0, 2, 0])
    table = torch.from_numpy(texts.embeddings)
    expected = torch.stack(
        [formula([table[ids] for ids in get_sentences(texts, row)]) for row in rows]
    )
    results = [
        (output, *torch.autograd.grad(output.sin().sum(), list(encoder.parameters())))
        for output in (encoder(texts.build_batch(rows, DEVICE)), expected)
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_texts_are_truncated_to_max_sentences_and_max_words():
    texts = TokenizedTexts.from_texts(
        ["It isn't &quot;good&quot; at all. Why?! Never.", "..."], embed_words, 4, 2
    )
    tokens = [
        [[texts.vocabulary[word_id] for word_id in ids] for ids in get_sentences(texts, row)]
        for row in (0, 1)
    ]
    assert tokens == [[["it", "is", "not", "good"], ["why", "?"]], [[""]]]
    assert texts.build_binary_features().sum(axis=1).tolist() == [6, 1]


def test_contracted_negations_are_expanded():
    texts = TokenizedTexts.from_texts(["Can't, won\u2019t, don\u2019t"], embed_words, 9)
    words = [texts.vocabulary[word_id] for word_id in texts.word_ids]
    assert " ".join(words) == "can not , will not , do not"


def test_convolutional_encoder_matches_conv1d():
    cnn = randomize_parameters(encoders.ConvolutionalEncoder(EMBEDDING_SIZE, 4))

    def apply_formula(sentences):
        kernel = cnn.kernel.weight.view(3, 4, EMBEDDING_SIZE).permute(1, 2, 0)
        return conv1d(sentences[0].T, kernel, cnn.bias, padding=1).relu().max(dim=1).values

    assert_matches_formula(apply_formula, cnn)


def test_memory_encoder_matches_its_formula():
    encoder = randomize_parameters(encoders.MemoryEncoder(EMBEDDING_SIZE, hop_count=3))

    def apply_formula(sentences):
        memory, query = sentences[0], encoder.query
        for _ in range(3):
            query = (encoder.keys(memory).tanh() @ query).softmax(
                0
            ) @ memory + encoder.query_update(query)
        return query

    assert_matches_formula(apply_formula, encoder)


def compute_attention(z, keys, query):
    return query(keys(z).tanh())[:, 0].softmax(0)


@pytest.mark.parametrize("positions", [None, encoders.PositionEmbeddings(EMBEDDING_SIZE, 9, 3)])
def test_hierarchical_encoder_matches_its_formula(positions):
    encoder = randomize_parameters(encoders.HierarchicalEncoder(EMBEDDING_SIZE, 5, positions))

    def apply_formula(sentences):
        sentences_with_positions = [
            z + positions.words[: len(z)] if positions else z for z in sentences
        ]
        z = torch.stack(
            [
                compute_attention(z, encoder.word_keys, encoder.word_query) @ z
                for z in sentences_with_positions
            ]
        )
        z = z + positions.sentences[: len(z)] if positions else z
        return compute_attention(z, encoder.sentence_keys, encoder.sentence_query) @ z

    assert_matches_formula(apply_formula, encoder, max_sentences=3)


def test_most_attended_word_is_in_the_most_attended_sentence():
    encoder = randomize_parameters(encoders.HierarchicalEncoder(EMBEDDING_SIZE, 5))
    texts = TokenizedTexts.from_texts(DOCUMENTS, embed_words, 9, 3)
    for row, actual in enumerate(
        encoder.find_most_attended_words(texts.build_batch(np.arange(4), DEVICE))
    ):
        sentences = get_sentences(texts, row)
        vectors = [torch.from_numpy(texts.embeddings[words]) for words in sentences]
        attention_weights = [
            compute_attention(z, encoder.word_keys, encoder.word_query) for z in vectors
        ]
        sentence_vectors = torch.stack(
            [a @ z for a, z in zip(attention_weights, vectors, strict=True)]
        )
        top_sentence = compute_attention(
            sentence_vectors, encoder.sentence_keys, encoder.sentence_query
        ).argmax()
        assert actual == sentences[top_sentence][attention_weights[top_sentence].argmax()]


def test_pivots_are_masked_for_the_second_encoder_only():
    cnn = encoders.ConvolutionalEncoder(EMBEDDING_SIZE, 20)
    layer = randomize_parameters(
        TunableEmbedding([cnn, cnn], EMBEDDING_SIZE, ["good"], 1.0, frozenset({"good", "dull"}))
    )
    texts = TokenizedTexts.from_texts(["a good book", "a dull book"], embed_words, 9)
    batches = layer.build_loader(texts).load_batch(np.arange(2))
    unmasked_output, masked_output = layer(batches).chunk(2, dim=1)
    torch.testing.assert_close(*masked_output)
    assert not torch.allclose(*unmasked_output)


@pytest.mark.parametrize(("epoch", "coefficient"), [(0, 0), (1, 0.15), (7, 0.3)])
def test_domain_loss_reverses_the_gradient_of_the_features_but_not_of_the_head(epoch, coefficient):
    loss = randomize_parameters(DomainLoss(2, 10, 0.3))
    features = torch.randn(4, 3, requires_grad=True)
    target_probabilities = loss.head(features[:, :2])[:, 0].sigmoid()
    expected = -torch.cat([1 - target_probabilities[:2], target_probabilities[2:]]).log().mean()
    actual = loss(features, np.array([0, 9, 10, 15]), epoch)
    actual_gradients, expected_gradients = (
        torch.autograd.grad(output, [features, loss.head.weight]) for output in (actual, expected)
    )
    torch.testing.assert_close(
        (actual, *actual_gradients),
        (expected, -coefficient * expected_gradients[0], expected_gradients[1]),
    )


def test_pivot_loss_is_binary_cross_entropy_per_class_on_the_trailing_features():
    has_pivot = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 1]], bool)
    loss, features = randomize_parameters(PivotLoss(2, has_pivot)), torch.randn(2, 4)
    probabilities = loss.head(features[:, 2:]).sigmoid().detach().numpy()
    expected = -np.log(np.where(has_pivot[[2, 0]], probabilities, 1 - probabilities)).sum() / 2
    assert loss(features, np.array([2, 0]), 0).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.05)])
@pytest.mark.parametrize("noise", [0.3, 0.5])
def test_autoencoder_matches_the_closed_form_of_the_paper(noise, dtype, tolerance):
    outputs = [(np.random.default_rng(0).random((msda.BLOCK_SIZE + 20, 300)) < 0.1).astype(float)]
    for _ in range(2):
        x = np.vstack([outputs[-1], np.ones(300)])
        gram, q = x @ x.T, np.r_[np.full(len(x) - 1, 1 - noise), 1]
        corrupted_gram = gram * np.outer(q, q)
        np.fill_diagonal(corrupted_gram, q * gram.diagonal())
        weights = (gram * q)[:-1] @ np.linalg.inv(corrupted_gram + 1e-5 * np.eye(len(x)))
        outputs.append(np.tanh(weights @ x))
    autoencoder = msda.DenoisingAutoencoder(2, noise)
    x = torch.tensor(outputs[0].T, dtype=dtype)
    expected = np.vstack(outputs).T
    np.testing.assert_allclose(autoencoder.encode(x).float(), expected, atol=tolerance)
    np.testing.assert_allclose(autoencoder.encode(x[:3]).float(), expected[:3], atol=tolerance)


def test_autoencoder_rejects_input_that_exceeds_memory():
    with pytest.raises(InputError, match="1,000,000,000 documents needs 180000 GB"):
        msda.DenoisingAutoencoder(5, 0.5).encode(torch.zeros(1).expand(10**9, 5000))
