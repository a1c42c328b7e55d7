"""New rows around the training rows: moved relative to their neighbours, or as images under small distortions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd

from tlc.data.dataset import Dataset
from tlc.model.features import Feature, NumberFeature
from tlc.support.arrays import Ints
from tlc.support.errors import InputError
from tlc.support.messages import quote_value
from tlc.training.kernel import ieee_kernel, kernel
from tlc.training.lut_network.encoding import Encoder, Matrix

ImageShape = tuple[int, int, int]  # height, width and channels

NEIGHBOUR_COUNT = 10
MAX_SEARCH_DIMENSIONS = 32  # neighbours are found among this many principal components,
MAX_SEARCH_ROWS = 8192  # and this many rows of a class
NOISE_TABLE_SIZE = 1 << 16
# At strength 1: standard deviations of the shift (in image sizes), the rotation, and each entry of the linear map.
IMAGE_SHIFT, IMAGE_ROTATION, IMAGE_DEFORMATION = 0.03, 0.11, 0.06
IMAGE_CONTRAST = 0.35  # the same for the logarithm of the odds of mid-grey, which widens or narrows strokes


class AugmentationConfig(NamedTuple):
    interpolation: float  # the maximum fraction of the way to a neighbour
    extrapolation: float  # the same, away from it
    neighbour_noise: float  # each feature's standard deviation, in differences from a second neighbour
    noise: float  # the same, in the feature's scale
    mixing: float  # the standard deviation of the fraction of the way to a random row
    distortion: float  # of an image

    def scale(self, strength: float) -> AugmentationConfig:
        return AugmentationConfig(*(strength * value for value in self))


LABEL_PRESERVING = AugmentationConfig(0.5, 0, 0.3, 0, 0, 0.7)
DEFAULT_AUGMENTATION = AugmentationConfig(0.35, 0.3, 0.5, 0.04, 0.04, 1)


class Augmenter:
    def __init__(
        self, dataset: Dataset, encoder: Encoder, image_shape: ImageShape | None, random: np.random.Generator
    ) -> None:
        self.dataset, self.encoder, self.image_shape = dataset, encoder, image_shape
        self.matrix = encoder.encode_rows(dataset.rows)
        weights = np.ones(len(dataset.labels)) if dataset.weights is None else dataset.weights
        self.probabilities = weights / weights.sum()
        self.noise = random.standard_normal(NOISE_TABLE_SIZE + len(encoder.features), np.float32)
        if image_shape:
            # Pixels may differ in step and median, so they are interpolated on one scale, from 0 to 1.
            zeros, ones = encoder.decode_rows(np.outer([0, 1], np.ones(len(encoder.features), np.float32)))
            limits = encoder.decode_rows(encoder.ranges)
            steps = ones - zeros
            self.pixel_codes = np.array([np.ptp(limits) / steps, (limits.min() - zeros) / steps], np.float32)
            self.images = ((self.matrix - self.pixel_codes[1]) / self.pixel_codes[0]).reshape(-1, *image_shape)
        else:
            self.neighbours = _find_neighbours(encoder.normalise(self.matrix), dataset.labels, random)

    def sample_rows(self, count: int, config: AugmentationConfig, random: np.random.Generator) -> tuple[Matrix, Ints]:
        """New rows within the features' ranges, and the index of the training row that each came from."""
        origins = random.choice(len(self.matrix), count, p=self.probabilities)
        sample = self._distort_images if self.image_shape else self._move_rows
        return sample(origins, config, random), origins

    def _move_rows(self, origins: Ints, config: AugmentationConfig, random: np.random.Generator) -> Matrix:
        encoder, count = self.encoder, len(origins)
        neighbours = self.neighbours[origins[:, None], random.integers(NEIGHBOUR_COUNT, size=(count, 2))]
        partners = np.column_stack([origins, neighbours, random.permutation(origins)])
        factors = np.empty((count, 3), np.float32)
        factors[:, 0] = random.uniform(-config.extrapolation, config.interpolation, count)
        factors[:, 1] = config.neighbour_noise
        factors[:, 2] = np.abs(random.normal(0, config.mixing, count))
        # Noise and mixing would erase a spike of zeros, or swamp small values with a tail's.
        is_smooth = ~encoder.is_heavy_tailed
        by_column = np.array([*encoder.ranges, config.noise * encoder.scales * is_smooth, is_smooth], np.float32)
        offsets = random.integers(NOISE_TABLE_SIZE, size=(count, 2))
        rows = _move_rows(self.matrix, partners, factors, self.noise, offsets, by_column)
        # Nothing lies between two categories, or a number and a missing value: these are copied from a partner.
        for index in {indicator.feature for indicator in encoder.indicators}:
            draws = random.random(count)
            partner = np.where(draws < 2 * config.mixing, 3, draws > 1 - 0.4 * config.neighbour_noise)
            copied = self.matrix[partners[np.arange(count), partner], index]
            is_moved = encoder.is_numeric[index] & ~np.isnan(copied) & ~np.isnan(rows[:, index])
            rows[:, index] = np.where(is_moved, rows[:, index], copied)
        return rows

    def _distort_images(self, origins: Ints, config: AugmentationConfig, random: np.random.Generator) -> Matrix:
        size = np.array(self.images.shape[1:3])
        draws = random.normal(0, config.distortion, (len(origins), 8))
        linear = np.eye(2) + IMAGE_DEFORMATION * draws[:, :4].reshape(-1, 2, 2)
        linear += IMAGE_ROTATION * draws[:, 4, None, None] * np.array([[0, -1], [1, 0]])
        shifts = (size - 1) / 2 - linear @ ((size - 1) / 2) + IMAGE_SHIFT * size * draws[:, 5:7]
        maps = np.dstack([linear, shifts]).astype(np.float32)
        odds = np.exp(IMAGE_CONTRAST * draws[:, 7]).astype(np.float32)
        return _warp_images(self.images, origins, maps, odds, self.encoder.ranges, self.pixel_codes)


def check_image_shape(shape: ImageShape, features: Sequence[Feature]) -> None:
    if math.prod(shape) != len(features):
        raise InputError(f"`image_shape` has {math.prod(shape):,} pixels, but the data has {len(features):,} features")
    for feature in features:
        if not isinstance(feature, NumberFeature) or feature.missing:
            name = quote_value(feature.name)
            raise InputError(f"`image_shape` needs numeric pixels without missing values, which {name} is not")


def _find_neighbours(points: Matrix, labels: Ints, random: np.random.Generator) -> Ints:
    """For each row, some of the nearest in its class. In a small class they repeat."""
    if points.shape[1] > MAX_SEARCH_DIMENSIONS:
        sample = points[random.permutation(len(points))[:MAX_SEARCH_ROWS]]
        points = points @ randomized_svd(sample - sample.mean(axis=0), MAX_SEARCH_DIMENSIONS, random_state=0)[2].T
    neighbours = np.empty((len(points), NEIGHBOUR_COUNT), np.int64)
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        for part in np.array_split(members, -(-len(members) // MAX_SEARCH_ROWS)):
            count = min(NEIGHBOUR_COUNT, len(part) // 4)
            nearest = np.arange(len(part))[:, None]
            if count:
                search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points[part])
                nearest = search.kneighbors(return_distance=False)
            neighbours[part] = part[nearest[:, np.arange(NEIGHBOUR_COUNT) % nearest.shape[1]]]
    return neighbours


@ieee_kernel
def _move_rows(
    matrix: Matrix, partners: Ints, factors: Matrix, noise: Matrix, offsets: Ints, by_column: Matrix
) -> Matrix:
    rows = np.empty((len(partners), matrix.shape[1]), np.float32)
    lows, highs, noise_stds, mixing_factors = by_column[0], by_column[1], by_column[2], by_column[3]
    for index in range(len(rows)):
        row, origin, stranger = rows[index], matrix[partners[index, 0]], matrix[partners[index, 3]]
        first, second = matrix[partners[index, 1]], matrix[partners[index, 2]]
        interpolation, neighbour_noise, mixing = factors[index, 0], factors[index, 1], factors[index, 2]
        first_noise, second_noise = noise[offsets[index, 0] :], noise[offsets[index, 1] :]
        for column in range(len(row)):
            start = origin[column]
            step = interpolation * (first[column] - start) + noise_stds[column] * first_noise[column]
            step += neighbour_noise * second_noise[column] * (second[column] - start)
            step += mixing * mixing_factors[column] * (stranger[column] - start)
            value = start if np.isnan(step) else np.rint(start + step)
            row[column] = lows[column] if value < lows[column] else highs[column] if value > highs[column] else value
    return rows


@kernel
def _warp_images(images: Matrix, origins: Ints, maps: Matrix, odds: Matrix, limits: Matrix, by_pixel: Matrix) -> Matrix:
    """Bilinear sampling under an affine map, then a change of contrast, then the pixels' codes.

    `images` runs from 0 to 1. `by_pixel` holds each pixel's factor and offset to its code, and `limits` its range.
    """
    _, height, width, channels = images.shape
    rows, one = np.empty((len(origins), height * width * channels), np.float32), np.float32(1)
    for index in range(len(rows)):
        row, image, affine, column = rows[index], images[origins[index]], maps[index], 0
        for y in range(height):
            for x in range(width):
                source_y = affine[0, 0] * np.float32(y) + affine[0, 1] * np.float32(x) + affine[0, 2]
                source_x = affine[1, 0] * np.float32(y) + affine[1, 1] * np.float32(x) + affine[1, 2]
                source_y = min(max(source_y, np.float32(0)), np.float32(height - 1))
                source_x = min(max(source_x, np.float32(0)), np.float32(width - 1))
                top, left = np.uint32(source_y), np.uint32(source_x)
                bottom, right = np.uint32(min(top + 1, height - 1)), np.uint32(min(left + 1, width - 1))
                down, across = source_y - np.float32(top), source_x - np.float32(left)
                for channel in range(channels):
                    upper = image[top, left, channel] * (one - across) + image[top, right, channel] * across
                    lower = image[bottom, left, channel] * (one - across) + image[bottom, right, channel] * across
                    row[np.uint64(column)] = upper + (lower - upper) * down
                    column += 1
        for pixel in range(len(row)):
            value = row[pixel] * odds[index] / (row[pixel] * (odds[index] - one) + one)
            code = np.rint(value * by_pixel[0, pixel] + by_pixel[1, pixel])
            row[pixel] = min(max(code, limits[0, pixel]), limits[1, pixel])
    return rows
