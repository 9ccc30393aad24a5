"""A pytest plugin that puts our class where scikit-learn's own tests import theirs from."""

import sklearn.decomposition

import pcakit

sklearn.decomposition.PCA = pcakit.PCA
