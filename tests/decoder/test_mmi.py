import numpy as np
import pytest

from decoder.acoustic.tying import SILENCE_STATE, StateTying
from lexicon import Variant

torch = pytest.importorskip("torch", reason="needs the extra `train`")
mmi = pytest.importorskip("decoder.training.neural.mmi")

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
TYING = StateTying.from_monophones(("A", "B"))


def sample_contexts(frame_count, rng):
    """Return frame labels for two words between silences, with random state durations."""
    chain = [
        SILENCE_STATE,
        *TYING.compute_contexts(Variant("ab", ("A", "B"))),
        *TYING.compute_contexts(Variant("b", ("B",))),
        SILENCE_STATE,
    ]
    return np.repeat(chain, 1 + rng.multinomial(frame_count - len(chain), np.full(len(chain), 1 / len(chain))))


def run_forward(start, transitions, scores, final):
    alpha = start + scores[0]
    for frame_scores in scores[1:]:
        alpha = torch.logsumexp(alpha[:, None] + transitions, 0) + frame_scores
    return torch.logsumexp(alpha + final, 0)


def compute_reference_loss(scores, contexts, bigram):
    """Compute numerator and denominator by dense forward passes, which torch can differentiate."""
    transitions = torch.tensor(bigram.seen + bigram.backoff).log()
    start = torch.tensor(bigram.backoff / mmi.BACKOFF_PROBABILITY).log()
    starts = np.flatnonzero(np.diff(contexts, prepend=-1))
    chain, size = TYING.get_states(contexts[starts]).tolist(), len(starts)
    steps, allowed = torch.full((size, size), -1e4), torch.full((len(scores), size), -1e4)
    for source in range(size):
        frames = np.flatnonzero(np.cumsum(np.diff(contexts, prepend=-1) != 0) == source + 1) // 2
        allowed[max(0, frames[0] - mmi.TOLERANCE_FRAMES) : frames[-1] + mmi.TOLERANCE_FRAMES + 1, source] = 0
        for target in range(source, min(size, source + mmi.MAX_STEP + 1)):
            skips_boundary = target > source + 1 and source + 1 in (1, 6, 7, 9)
            violations = skips_boundary + max(0, target - source - 2)
            steps[source, target] = transitions[chain[source], chain[target]] + violations * np.log(mmi.SKIP_PENALTY)
    log_identity = -1e4 * (1 - torch.eye(size))
    numerator = run_forward(log_identity[0] + start[chain[0]], steps, scores[:, chain] + allowed, log_identity[-1])
    return run_forward(start, transitions, scores, 0) - numerator


@pytest.mark.parametrize("frame_count", [12, 60])
def test_loss_and_gradient_match_reference_forward_pass(frame_count):
    rng = np.random.default_rng(0)
    bigram = mmi.Bigram.estimate([TYING.get_states(sample_contexts(40, rng)) for _ in range(20)], TYING.state_count)
    log_priors = np.log(rng.dirichlet(np.ones(TYING.state_count))).astype(np.float32)
    contexts = np.array([sample_contexts(frame_count, rng) for _ in range(3)])
    logits = torch.tensor(
        rng.normal(0, 4, (3, frame_count // 2, TYING.state_count)), dtype=torch.float32
    ).requires_grad_()

    actual = mmi.MmiLoss(TYING, bigram, log_priors, DEVICE).compute_loss(logits.to(DEVICE), contexts)
    scores = mmi.ACOUSTIC_SCALE * (logits - torch.tensor(log_priors))
    expected = sum(compute_reference_loss(*example, bigram) for example in zip(scores, contexts, strict=True)) / (
        3 * frame_count // 2
    )
    assert actual.item() == pytest.approx(expected.item(), rel=1e-4)
    np.testing.assert_allclose(*(torch.autograd.grad(loss, logits)[0] for loss in (actual, expected)), atol=1e-6)


def test_batched_gradient_is_independent_of_padding_and_of_examples_without_a_path():
    rng = np.random.default_rng(0)
    bigram = mmi.Bigram.estimate([TYING.get_states(sample_contexts(40, rng)) for _ in range(20)], TYING.state_count)
    criterion = mmi.MmiLoss(TYING, bigram, np.zeros(TYING.state_count, np.float32), DEVICE)
    word = TYING.compute_contexts(Variant("b", ("B",)))
    # Two output frames cannot traverse more than MAX_STEP + 1 states.
    short_chain, long_chain = np.array([word[0]] * 2 + [word[1]] * 2), np.array([SILENCE_STATE, *word])
    logits = torch.tensor(rng.normal(0, 4, (2, 2, TYING.state_count)), dtype=torch.float32).to(DEVICE).requires_grad_()

    def compute_gradient(*contexts):
        loss = criterion.compute_loss(logits[: len(contexts)], np.array(contexts))
        return len(contexts) * torch.autograd.grad(loss, logits)[0].cpu()

    alone = compute_gradient(short_chain)
    np.testing.assert_allclose(compute_gradient(short_chain, long_chain)[0], alone[0], atol=1e-6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mmi, "MAX_STEP", 1)
        gradient = compute_gradient(short_chain, long_chain)
    assert gradient[0].abs().sum() > 0
    assert not gradient[1].any()
