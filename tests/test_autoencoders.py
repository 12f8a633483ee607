from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.decomposition import PCA
from torch.nn import functional

from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import PRESETS
from tissuedomains.embedding import graph_autoencoder, patch_autoencoder
from tissuedomains.embedding.convolution import fit_convolution_encoder
from tissuedomains.embedding.training import minimise, send
from tissuedomains.spatial.graph import neighbour_graph

PAPER = PRESETS["run"]["paper"]
N_SPOTS = 60
CPU = torch.device("cpu")


def problem(n_channels, n_features, width):
    rng = np.random.default_rng(0)
    graph = neighbour_graph(rng.random((N_SPOTS, 2)), 6)
    features = rng.poisson(0.6, (N_SPOTS, n_channels * n_features)).astype(np.float32)
    weights = graph_autoencoder.starting_weights(n_channels, n_features, width, rng)
    weights[3] += 0.3
    return graph, features, weights


def dense_loss(features, graph, weights, shuffle):
    """The paper's loss, with every spots × spots and spots × features matrix formed."""
    encoders, decoders, scorer, bias = weights
    convolution = torch.tensor(graph.convolution().toarray()).double()
    window = torch.tensor(graph.nearest.toarray()).double() + torch.eye(N_SPOTS)
    channels = torch.tensor(features).double().chunk(len(encoders), dim=1)
    truth = torch.tensor([1.0, 0.0]).double().expand(N_SPOTS, 2)
    losses = []
    for x, encoder, decoder in zip(channels, encoders, decoders, strict=True):
        real, fake = convolution @ x @ encoder, convolution @ x[shuffle] @ encoder
        loss = 10 * functional.mse_loss(convolution @ real @ decoder, x)
        for own, other in ((real.relu(), fake.relu()), (fake.relu(), real.relu())):
            context = functional.normalize(window @ own / window.sum(1, keepdim=True)).sigmoid()
            scores = [functional.bilinear(z, context, scorer[None], bias) for z in (own, other)]
            loss = loss + functional.binary_cross_entropy_with_logits(torch.cat(scores, 1), truth)
        losses.append(loss)
    return torch.stack(losses).mean()


@pytest.mark.parametrize(("n_channels", "layout"), [(1, sparse.csr_array), (3, np.asarray)])
def test_gradients_are_those_of_the_dense_loss(n_channels, layout):
    graph, features, start = problem(n_channels, 20, 8)
    weights = [torch.tensor(array).double() for array in start]
    shuffle = torch.as_tensor(np.random.default_rng(1).permutation(N_SPOTS))
    fast = graph_autoencoder.Gradients(layout(features), graph, PAPER, CPU)(weights, shuffle)
    loss = dense_loss(features, graph, [one.requires_grad_() for one in weights], shuffle)
    torch.testing.assert_close(fast, list(torch.autograd.grad(loss, weights)), rtol=1e-5, atol=1e-7)


def test_training_takes_the_steps_of_pytorchs_adam():
    start = np.float32([[1, -2], [3, 0.5]])
    expected = torch.tensor(start, requires_grad=True)
    optimiser = torch.optim.Adam([expected], lr=0.1)
    for _ in range(5):
        optimiser.zero_grad()
        (expected**4 / 4).sum().backward()
        optimiser.step()
    options = {"n_steps": 5, "learning_rate": 0.1, "device": CPU, "progress": Progress()}
    (found,) = minimise(lambda weights: [weights[0] ** 3], [start], **options)
    np.testing.assert_allclose(found, expected.detach(), rtol=1e-5)


def test_components_are_those_of_the_dense_reconstruction():
    graph, features, (encoder, decoder, _, _) = problem(1, 30, 8)
    convolution = graph.convolution().toarray()
    expected = PCA(8).fit_transform(convolution @ convolution @ features @ encoder[0] @ decoder[0])
    matrix = sparse.csr_array(features)
    scores = matrix @ graph_autoencoder.from_weights(matrix, graph, encoder[0], decoder[0])
    found = fit_convolution_encoder(scores, graph).transform(scores, graph).fine
    np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=2e-3)


@pytest.mark.parametrize(("n_spots", "n_channels", "side"), [(70, 3, 16), (5, 1, 48), (1, 2, 20)])
def test_packed_patches_match_plain_convolutions(n_spots, n_channels, side):
    rng = np.random.default_rng(0)
    patches = rng.uniform(-6, 7, (n_spots, n_channels, side, side)).astype(np.float32)
    start = patch_autoencoder.starting_weights(n_channels, rng)
    weights, pixels = (
        [torch.tensor(one, requires_grad=True) for one in start],
        torch.tensor(patches),
    )
    code = pixels
    for layer in (weights[:2], weights[2:4]):
        code = functional.avg_pool2d(functional.conv2d(code, *layer, groups=n_channels).relu(), 2)
    hidden = functional.conv_transpose2d(code, *weights[4:6], stride=2, groups=n_channels).relu()
    output = functional.conv_transpose2d(hidden, *weights[6:], stride=2, groups=n_channels)
    expected = list(torch.autograd.grad(functional.mse_loss(output, pixels), weights))
    with torch.no_grad():
        found = patch_autoencoder.gradients(pixels, weights)
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5)
        features = patch_autoencoder.PatchAutoencoder(start).transform(patches)
        np.testing.assert_allclose(features, code.flatten(1), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_no_channel_of_the_patch_autoencoder_is_dead(seed):
    rng = np.random.default_rng(seed)
    patches = (rng.uniform(2, 9, (32, 6, 1, 1)) + rng.random((32, 6, 48, 48))).astype(np.float32)
    settings = replace(PAPER, patch_steps=20)
    model = patch_autoencoder.fit_patch_autoencoder(patches, settings, rng, Progress())
    assert model.transform(patches).reshape(32, 6, 81).std(axis=0).min() > 0


@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("n_channels", "layout"), [(1, sparse.csr_array), (3, np.asarray)])
def test_cuda_gives_the_cpus_gradients_without_waiting(n_channels, layout):
    graph, features, start = problem(n_channels, 20, 8)

    def gradients(device):
        compute = graph_autoencoder.Gradients(layout(features), graph, PAPER, device)
        weights = [torch.tensor(array, device=device) for array in start]
        torch.cuda.set_sync_debug_mode("error")
        try:
            return compute(weights, send(np.roll(np.arange(N_SPOTS), 7), device))
        finally:
            torch.cuda.set_sync_debug_mode("default")

    found, expected = gradients(torch.device("cuda")), gradients(CPU)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5, check_device=False)
