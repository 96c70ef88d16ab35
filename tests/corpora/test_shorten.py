"""Shorten-compressed SPHERE files, written by a simple encoder that is validated against FFmpeg's decoder."""

import io

import av
import numpy as np
import pytest
import soundfile

from corpora import AudioError, read_audio
from corpora.codecs import decode_blocks
from tests.recordings import encode_wav, load_clip

BLOCK_SIZE = 256
PREDICTORS = {0: [], 1: [32], 2: [64, -32], 3: [96, -96, 32], 7: [40, -14]}


def encode_unsigned(value, bits):
    return "0" * (value >> bits) + f"{value % (1 << bits) | 1 << bits:b}"


def encode_signed(value, bits):
    return encode_unsigned(2 * value if value >= 0 else 2 * ~value + 1, bits + 1)


def encode_shorten(channels, coding="pcm", shift=0):
    """Encode `channels` as a SPHERE file, cycling through the predictors."""
    header = (5 if coding == "pcm" else 8, len(channels), BLOCK_SIZE, 2, 4, 0)
    bits = [encode_unsigned(value.bit_length(), 2) + encode_unsigned(value, value.bit_length()) for value in header]
    bits.append(encode_unsigned(6, 2) + encode_unsigned(shift, 2))
    means = [[0] * 4 for _ in channels]
    for start in range(0, len(channels[0]), BLOCK_SIZE):
        for samples, block_means in zip(channels, means, strict=True):
            block = [0, 0, 0, *samples.tolist()][start : start + BLOCK_SIZE + 3]
            command, mean = list(PREDICTORS)[start // BLOCK_SIZE % 5], int((sum(block_means[-4:]) + 2) / 4) >> shift
            bits.append(encode_unsigned(command, 2) + encode_unsigned(8, 3))
            if command == 7:
                bits += [encode_unsigned(2, 2), *(encode_signed(weight, 5) for weight in PREDICTORS[7])]
            for index in range(3, len(block)):
                weighted = sum(
                    weight * (block[index - 1 - lag] - mean) for lag, weight in enumerate(PREDICTORS[command])
                )
                bits.append(encode_signed(block[index] - mean - (weighted + 32 * (command == 7) >> 5), 8))
            block_means.append(int((sum(block[3:]) + BLOCK_SIZE // 2) / BLOCK_SIZE) << shift)
    stream = "".join(bits) + encode_unsigned(4, 2) + "0" * 39
    fields = f"channel_count -i {len(channels)}\nsample_count -i {len(channels[0])}\nsample_rate -i 8000\n"
    fields += f"sample_n_bytes -i {2 if coding == 'pcm' else 1}\n"
    sphere_header = f"NIST_1A\n   1024\n{fields}sample_coding -s26 {coding},embedded-shorten-v2.00\nend_head\n"
    return (
        sphere_header.encode().ljust(1024)
        + b"ajkg\2"
        + int(stream[: len(stream) // 8 * 8], 2).to_bytes(len(stream) // 8)
    )


def decode(content, *time_range):
    return np.concatenate([block.samples for block in decode_blocks(io.BytesIO(content), "a.sph", *time_range)]).T


@pytest.mark.parametrize("shift", [0, 2])
def test_linear_pcm_round_trip(shift):
    channels = (np.resize(load_clip("pin"), (2, 300 * BLOCK_SIZE)) * 5000 + 300).astype(int)
    content = encode_shorten(channels, shift=shift)
    ffmpeg_samples = np.hstack([frame.to_ndarray() for frame in av.open(io.BytesIO(content)).decode(audio=0)])
    assert np.array_equal(ffmpeg_samples, channels << shift)
    assert np.array_equal(decode(content) * 32768, channels << shift)
    assert np.array_equal(decode(content, 8.0, 9.0) * 32768, channels[:, 64000:72000] << shift)


def test_mu_law_round_trip():
    content = encode_wav(load_clip("pin")[: 40 * BLOCK_SIZE], 8000, "ULAW", "AU")
    codes = np.frombuffer(content[-40 * BLOCK_SIZE :], np.uint8).astype(int)
    ranks = np.where(codes > 127, 255 - codes, codes - 128)
    assert np.array_equal(decode(encode_shorten([ranks], "ulaw"))[0], soundfile.read(io.BytesIO(content))[0])


def test_truncated_file_is_rejected_and_corruption_raises_only_audio_error():
    content = encode_shorten([(load_clip("pin")[: 10 * BLOCK_SIZE] * 5000).astype(int)])
    with pytest.raises(AudioError, match="truncated"):
        read_audio(content[:-100])
    error_count = 0
    for position in range(1028, 1060):
        try:
            read_audio(content[:position] + b"\0\x01" + content[position + 2 :])
        except AudioError:
            error_count += 1
    assert error_count > 5
