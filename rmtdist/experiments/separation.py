"""Two voices on one microphone, parted by a mask on the spectrogram."""

import numpy as np
import xarray as xr
from scipy.io import wavfile
from scipy.ndimage import gaussian_filter1d
from scipy.signal import ShortTimeFFT

from rmtdist.errors import InputError
from rmtdist.methods.nmf import nmf
from rmtdist.methods.normalized_cut import normalized_cut
from rmtdist.operators import low_rank
from rmtdist.operators.bands import banded

RATE, _WINDOW, _OVERLAPS = 16_000, 1024, 4
TRANSFORM = ShortTimeFFT.from_window("hamming", RATE, _WINDOW, _WINDOW - _WINDOW // _OVERLAPS)

_PITCHES = np.geomspace(75, 350, 90)
_PITCH_CLASSES = 12
_VOICED_BINS = 200  # above 3 kHz, harmonics blur into each other
_PITCH_STEPS = 30
_NEIGHBOURS = 0.05  # the weight of nearby bins, beside that of pitch
_ATOMS_A_VOICE = 20
_NOISE_FLOOR = 1e-3  # of the mean power
_NMF_TOL = 1e-3
_SHOWN_BINS = 96


def two_voices(
    rng: np.random.Generator, level: float, first: str, second: str
) -> dict[str, xr.DataArray]:
    """The decibels that each method gains over the mixture, and what it gives the first voice.

    The second voice is ``level`` dB louder. Each starts at a random place, and wraps round.
    """
    recordings = [_read(first), _read(second)]
    length, seed = min(map(len, recordings)), int(rng.integers(2**31))
    voices = np.array([np.roll(each[:length], rng.integers(length)) for each in recordings])
    voices *= np.array([[1], [10 ** (level / 20)]]) / voices.std(axis=1, keepdims=True)
    mixture = voices.sum(axis=0)
    heard, alone = magnitudes(mixture), [magnitudes(voice) for voice in voices]
    masks = {
        "ideal": alone[0] > alone[1],
        "segmentation": by_segmentation(heard, seed),
        "pitch": by_pitch(heard),
        "trained": by_trained_nmf(heard, alone, seed),
        "blind": by_blind_nmf(heard, seed),
    }
    before, gains, shown = _quality(np.array([mixture, mixture]), voices), [], []
    for mask in masks.values():
        parts = parted(mixture, mask)
        # A blind method cannot know which voice is called the first.
        straight, swapped = _quality(parts, voices), _quality(parts[::-1], voices)
        gains.append(max(straight, swapped) - before)
        shown.append((mask if straight >= swapped else 1 - mask) * heard)
    decibels = 20 * np.log10((np.array([heard, *shown]) / heard.max()).clip(1e-4))
    axes = {
        "signal": ["mixture", *masks],
        "time": TRANSFORM.t(length),
        "frequency": TRANSFORM.f[:_SHOWN_BINS],
    }
    return {
        "gain": xr.DataArray(gains, {"method": [*masks]}, "method"),
        "loudness": xr.DataArray(decibels[..., :_SHOWN_BINS], axes, [*axes]),
    }


def magnitudes(sound: np.ndarray) -> np.ndarray:
    """The spectrogram, by time and frequency. Its floor keeps NMF from fitting silence."""
    power = abs(TRANSFORM.stft(sound).T) ** 2
    return np.sqrt(power + _NOISE_FLOOR * power.mean())


def parted(mixture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The sound under the mask, and the rest."""
    first = TRANSFORM.istft(TRANSFORM.stft(mixture) * mask.T, k1=len(mixture))
    return np.array([first, mixture - first])


def by_segmentation(heard: np.ndarray, seed: int = 0) -> np.ndarray:
    """A normalised cut of the bins, which are alike if adjacent or harmonics of a like pitch."""
    places = np.linspace(0, _PITCH_CLASSES - 1, len(_PITCHES))[:, None]
    classes = np.exp(-0.5 * (places - np.arange(_PITCH_CLASSES)) ** 2)
    shares = _shares(heard, classes / classes.sum(axis=1, keepdims=True))
    # Each bin's degree is about its magnitude, so that the cut heeds the loud ones.
    weights, bins = heard.ravel(), heard.shape[1]
    factor = shares.reshape(-1, _PITCH_CLASSES) * weights[:, None]
    near = {step: np.minimum(weights[step:], weights[:-step]) for step in (1, bins)}
    near[1][bins - 1 :: bins] = 0  # the top of one frame is not beside the bottom of the next
    similarity = _NEIGHBOURS * banded(near) + low_rank(factor, 1 / factor.sum(axis=0))
    return normalized_cut(similarity, seed=seed)["label"].values.reshape(heard.shape) == 0


def by_pitch(heard: np.ndarray) -> np.ndarray:
    """The baseline: the harmonics of pitches under the recording's mean pitch."""
    octaves = np.log2(_PITCHES)
    low = octaves < np.average(octaves, weights=_salience(heard).sum(axis=0))
    return _shares(heard, low[:, None])[..., 0] > 0.5


def by_blind_nmf(heard: np.ndarray, seed: int = 0) -> np.ndarray:
    """The mixture's own atoms, in two groups by a normalised cut of their pitches."""
    found = nmf(heard, 2 * _ATOMS_A_VOICE, tol=_NMF_TOL, seed=seed)
    pitches = gaussian_filter1d(_salience(found["atom"].values) ** 2, len(_PITCHES) / 11, axis=1)
    pitches *= (found["power_share"].values / pitches.sum(axis=1))[:, None]
    return _share_of(found, normalized_cut(pitches @ pitches.T, seed=seed)["label"].values == 0)


def by_trained_nmf(heard: np.ndarray, alone: list[np.ndarray], seed: int = 0) -> np.ndarray:
    """Each half of the mixture, on atoms learnt from the other half of each voice ``alone``."""
    frames, mask = np.arange(len(heard)), np.empty(heard.shape)
    for tested in np.array_split(frames, 2):
        # Frames that share a sample with a tested one are left out, at the wrapped end too.
        apart = np.setdiff1d(frames, (tested + np.c_[-2 * _OVERLAPS : 2 * _OVERLAPS]) % len(heard))
        atoms = [nmf(each[apart], _ATOMS_A_VOICE, tol=_NMF_TOL, seed=seed).atom for each in alone]
        found = nmf(heard[tested], atoms=np.vstack(atoms), tol=_NMF_TOL, seed=seed)
        mask[tested] = _share_of(found, np.arange(2 * _ATOMS_A_VOICE) < _ATOMS_A_VOICE)
    return mask


def _share_of(factors: xr.Dataset, chosen: np.ndarray) -> np.ndarray:
    codes, atoms = factors["code"].values, factors["atom"].values
    return codes[:, chosen] @ atoms[chosen] / (codes @ atoms)


def _combs(bins: int) -> np.ndarray:
    """For each pitch, peaks at its harmonics that fade and widen as they rise."""
    hertz, pitches = TRANSFORM.f[:bins], _PITCHES[:, None]
    harmonics = np.round(hertz / pitches).clip(1)
    widths = 0.8 * TRANSFORM.delta_f + 0.006 * hertz
    combs = np.exp(-0.5 * ((hertz - harmonics * pitches) / widths) ** 2) / harmonics**0.5 + 1e-4
    return combs / combs.sum(axis=1, keepdims=True)


def _salience(spectra: np.ndarray) -> np.ndarray:
    """How much of each spectrum each pitch explains, by EM on a mixture of the combs."""
    combs, amounts = _combs(_VOICED_BINS), np.ones((len(spectra), len(_PITCHES)))
    for _ in range(_PITCH_STEPS):
        amounts *= (spectra[:, :_VOICED_BINS] / (amounts @ combs)) @ combs.T
    return amounts


def _shares(heard: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """By time, frequency and class: the share of a bin that each class of pitches explains."""
    strong, combs = _salience(heard) ** 2, _combs(heard.shape[1])
    explained = np.tensordot(strong, combs[..., None] * classes[:, None], 1)
    return explained / (strong @ combs)[..., None]


def _quality(estimates: np.ndarray, voices: np.ndarray) -> float:
    """The scale-invariant signal-to-distortion ratio in dB, as a mean over the voices."""
    wanted = voices * (np.vecdot(estimates, voices) / np.vecdot(voices, voices))[:, None]
    errors = estimates - wanted
    return float(np.mean(10 * np.log10(np.vecdot(wanted, wanted) / np.vecdot(errors, errors))))


def _read(path: str) -> np.ndarray:
    rate, sound = wavfile.read(path)
    if rate != RATE or sound.ndim != 1 or len(sound) < RATE or not np.ptp(sound.astype(float)):
        raise InputError(f"{path} must hold a second or more of mono speech at {RATE:,} Hz.")
    return sound - sound.mean(dtype=np.float64)
