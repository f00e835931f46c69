"""How tracked objects move: for each, two Kalman filters, weighed by how well they foresee it.

One filter takes the object to move and the other to stand, and `standing` is the chance of the
second. A state is position, velocity and biases, in the latest frame's optical frame.

biases: the parts of the network's error in distance that outlast a frame, in their own standard
deviations. One is the object's own, from its unusual size, and one drifts with the view. Knowing of
them keeps an error from passing for speed, and lets the camera's own motion correct the distance of
an object that stands.
"""

import numpy as np

from darcnn_ros.arrays import Array

MOVING, STANDING = 0, 1
POSITION, VELOCITY, BIASES, DRIFTING = slice(0, 3), slice(3, 6), slice(6, 8), 7
FIELDS = [("states", float, (2, 8)), ("covariances", float, (2, 8, 8)), ("standing", float)]

# Standard deviations along x, y, z, in m/s: a new track's speed, and what one gains in a second.
FIRST_SPEED = np.array([6.0, 1.0, 12.0])
WANDER = np.array([1.5, 0.3, 1.5])
# The same in radians: turning that no pose explains, with poses and without them.
FIRST_TURN, TURNING = (0.0, 0.15), (0.01, 0.08)
SHAKE = 0.01  # Radians in a second, which leave no velocity behind.
CREEP = 0.1  # Metres in a second, as another side of an object comes into view.
FIRST_STANDING = 0.7
SWITCHING_SECONDS = 30.0  # Between an object's starts and stops.
# Shares of a distance's standard deviation: the two biases, and the rest.
LASTING, PASSING = np.array([0.3, 0.7]), 0.65
BIAS_SECONDS, BIAS_APPROACH = 3.0, 0.25  # The drifting one fades over this, and of log(z).
SURELY_MOVING = 7.0  # The square of a speed over its sigma, from which standing gets unlikely.
LIKELY_STANDING, SLOW = 0.8, 2.0  # A chance, and m/s.
TAILS = 10  # Student's degrees of freedom, so that one odd sighting does not decide.
_EYE = np.eye(3)
_NEXT, _AFTER_NEXT = np.array([1, 2, 0]), np.array([2, 0, 1])  # Of three axes, in a ring.


def _diagonal(variances: Array) -> Array:
    return variances[..., None] * _EYE


def _inverse(symmetric: Array) -> tuple[Array, Array]:
    """Of (..., 3, 3), with its determinant. NumPy's own wakes OpenBLAS's spinning threads."""
    one, two = _NEXT, _AFTER_NEXT
    below = symmetric[..., one, :]
    further = symmetric[..., two, :]
    cofactors = below[..., one] * further[..., two] - below[..., two] * further[..., one]
    determinant = (symmetric[..., 0, :] * cofactors[..., 0, :]).sum(axis=-1)
    return cofactors / determinant[..., None, None], determinant


def _speed_variance(own: Array | float, turn: float, centres: Array) -> Array:
    """(N, 3). A camera that turns sweeps far things sideways faster than near ones."""
    return own**2 + (turn * centres[:, 2:] * (1, 0.3, 0)) ** 2


def _blend(states: Array, covariances: Array, standing: Array) -> tuple[Array, Array]:
    """The mean and covariance of the two filters together. `standing` is (N,)."""
    gap = states[:, STANDING] - states[:, MOVING]
    share = standing[..., None, None]
    spread = covariances[:, MOVING] + (gap[:, :, None] * gap[:, None]) * share
    mean = states[:, MOVING] + gap * standing[..., None]
    return mean, spread * (1 - share) + covariances[:, STANDING] * share


def _stand_still(tracks: Array) -> None:
    covariances = tracks["covariances"][:, STANDING]
    tracks["states"][:, STANDING, VELOCITY] = covariances[:, VELOCITY] = 0
    covariances[:, :, VELOCITY] = 0


def centres(tracks: Array) -> Array:
    places = tracks["states"][..., POSITION]
    return np.asarray(places[:, 0] + (places[:, 1] - places[:, 0]) * tracks["standing"][:, None])


def estimate(tracks: Array) -> tuple[Array, Array]:
    """(N, 8) states and (N, 8, 8) covariances."""
    covariances = tracks["covariances"].copy()
    covariances[:, STANDING, VELOCITY, VELOCITY] = _EYE * CREEP**2
    return _blend(tracks["states"], covariances, tracks["standing"])


def stationary(tracks: Array) -> Array:
    """Likely to stand, and found slow even by the filter that takes it to move."""
    squared_speeds = (tracks["states"][:, MOVING, VELOCITY] ** 2).sum(axis=1)
    return np.asarray((tracks["standing"] > LIKELY_STANDING) & (squared_speeds < SLOW**2))


def forget_velocities(tracks: Array, *, relative: bool) -> None:
    variances = _speed_variance(FIRST_SPEED, FIRST_TURN[relative], centres(tracks))
    tracks["states"][..., VELOCITY] = 0
    tracks["covariances"][..., VELOCITY] = tracks["covariances"][:, :, VELOCITY] = 0
    tracks["covariances"][:, :, VELOCITY, VELOCITY] = _diagonal(variances)[:, None]
    tracks["standing"] = 0 if relative else FIRST_STANDING


def start(tracks: Array, seen: Array, covariances: Array, *, relative: bool) -> None:
    """From first sightings: (N, 3) centres, with covariances that are long along the ray."""
    lasting = (covariances[:, 2] / np.sqrt(covariances[:, 2, 2:]))[:, None, :, None] * LASTING
    tracks["states"][..., POSITION] = seen[:, None]
    own = tracks["covariances"]
    own[:, :, POSITION, POSITION] = covariances[:, None]
    own[:, :, POSITION, BIASES] = -lasting
    own[:, :, BIASES, POSITION] = -lasting.swapaxes(2, 3)
    own[:, :, BIASES, BIASES] = _EYE[:2, :2]
    forget_velocities(tracks, relative=relative)


def predict(tracks: Array, seconds: float, motion: Array, *, relative: bool) -> None:
    """`motion` is the (4, 4) from the last frame's optical frame to this one's."""
    before = centres(tracks)
    if not relative:
        switch = min(0.5, seconds / SWITCHING_SECONDS)
        stood = tracks["standing"].copy()
        tracks["standing"] = stands = stood + switch * (1 - 2 * stood)
        # The moving filter goes its own way. Drawn to the other, it would forget a steady speed.
        mixed = _blend(tracks["states"], tracks["covariances"], stood * (1 - switch) / stands)
        tracks["states"][:, STANDING], tracks["covariances"][:, STANDING] = mixed
        _stand_still(tracks)

    step = np.zeros((2, 8, 8))
    step[:, POSITION, POSITION] = step[:, VELOCITY, VELOCITY] = motion[:3, :3]
    step[MOVING, POSITION, VELOCITY] = motion[:3, :3] * seconds
    step[:, BIASES, BIASES] = _EYE[:2, :2]
    states = (step @ tracks["states"][..., None])[..., 0]
    states[..., POSITION] += motion[:3, 3]
    covariances = step @ tracks["covariances"] @ step.transpose(0, 2, 1)

    wander = _diagonal(_speed_variance(WANDER, TURNING[relative], before) * seconds)
    shake = _speed_variance(CREEP, SHAKE, before) * seconds
    moving = covariances[:, MOVING]
    covariances[:, :, POSITION, POSITION] += _diagonal(shake)[:, None]
    moving[:, POSITION, POSITION] += wander * (seconds**2 / 3)
    moving[:, POSITION, VELOCITY] += wander * (seconds / 2)
    moving[:, VELOCITY, POSITION] += wander * (seconds / 2)
    moving[:, VELOCITY, VELOCITY] += wander

    approach = np.abs(states[..., 2] / before[:, None, 2] - 1)
    kept = np.exp(-seconds / BIAS_SECONDS - approach / BIAS_APPROACH)
    states[..., DRIFTING] *= kept
    covariances[..., DRIFTING] *= kept[..., None]
    covariances[..., DRIFTING, :] *= kept[..., None]
    covariances[..., DRIFTING, DRIFTING] += 1 - kept**2
    tracks["states"], tracks["covariances"] = states, covariances


def expected(tracks: Array) -> tuple[Array, Array]:
    """(N, 3) centres, and the (N, 3, 3) covariances of the moving filter, the less sure one."""
    return centres(tracks), tracks["covariances"][:, MOVING, POSITION, POSITION]


def correct(tracks: Array, seen: Array, seen_covariances: Array) -> None:
    """With a sighting of each track, as for `start`."""
    states, covariances = tracks["states"], tracks["covariances"]
    along = seen_covariances[:, 2] / np.sqrt(seen_covariances[:, 2, 2:])
    noise = seen_covariances - (1 - PASSING**2) * along[:, :, None] * along[:, None]
    lasting = (LASTING * along[:, 2:] / seen[:, 2:])[:, None]  # As shares of the distance.
    stretch = 1 + (lasting * states[..., BIASES]).sum(axis=2, keepdims=True)
    slopes = np.zeros((len(tracks), 2, 3, 8))
    slopes[..., POSITION] = stretch[..., None] * _EYE
    slopes[..., BIASES] = lasting[:, :, None] * states[..., POSITION, None]

    surprise = (seen[:, None] - stretch * states[..., POSITION])[..., None]
    shared = covariances @ slopes.swapaxes(2, 3)
    sureness, determinant = _inverse(slopes @ shared + noise[:, None])
    gain = shared @ sureness
    states += (gain @ surprise)[..., 0]
    posterior = covariances - gain @ shared.swapaxes(2, 3)
    tracks["covariances"] = (posterior + posterior.swapaxes(2, 3)) / 2

    squared = (surprise * (sureness @ surprise)).sum(axis=(2, 3))
    moves, stands = ((1 + squared / TAILS) ** (-(TAILS + 3) / 2) / np.sqrt(determinant)).T
    stands = stands * tracks["standing"]
    standing = stands / (stands + moves * (1 - tracks["standing"]))
    # The biases can explain one step of a steady speed after another. The moving filter sums them.
    speed = states[:, MOVING, VELOCITY, None]
    speed_sureness, _ = _inverse(tracks["covariances"][:, MOVING, VELOCITY, VELOCITY])
    significance = (speed * (speed_sureness @ speed)).sum(axis=(1, 2))
    tracks["standing"] = np.minimum(
        standing, np.exp((SURELY_MOVING - significance).clip(max=0) / 2)
    )
